"""A tight bound on the slope of a network of many inputs is proved, and the checker confirms only true ones."""

import base64
import json
import zlib
from functools import cache

import numpy as np
import pytest

import verifier
from tests.models import chain, random_model
from tests.reference import WITH_SECTORS, evaluate, length, random_graph
from tests.verifier.checker.forging import asking, forged
from verifier import Data, InputError, Mixture, Normal, Uniform
from verifier.certificates.semidefinite import SlopeSearch
from verifier.checker.document import unpacked
from verifier.checker.graphs import without_maxima
from verifier.checker.laws import Closeness, Law
from verifier.checker.properties import Lipschitz
from verifier.checker.semidefinite import LEAF, Cases, check_slope

MODEL = random_model(np.random.default_rng(0), [10, 12, 12, 2])
ASKED = {"eps": 0, "delta": 0.01, "inputs": Uniform(0, 1)}
TYPES = {"splits": "<i4", "multipliers": "<f8"}


def packed(values, part):
    return base64.b64encode(zlib.compress(np.array(values, TYPES[part]).tobytes())).decode()


def part_of(document, part):
    return np.frombuffer(unpacked(document["claims"][0]["slope"][part]), TYPES[part])


def changing(part, change):
    def edit(document):
        document["claims"][0]["slope"][part] = packed(change(part_of(document, part)), part)

    return edit


@cache
def made():
    """The steepest pattern of the ReLUs has the slope 196, and without splits LipSDP proves only 201."""
    return verifier.verify(MODEL, k=197, certificate=True, **ASKED).certificate


def assert_proved_and_confirmed(model, **question):
    result = verifier.verify(model, certificate=True, timeout=20, **question)
    assert (result.verdict, result.evidence, result.probability.upper) == ("holds", "proof", 0)
    assert "slope" in json.loads(result.certificate)["claims"][0]
    found = verifier.check(result.certificate, model, seed=0)
    assert (found.outcome, found.evidence) == ("confirmed", "proof")


def test_a_proof_with_splits_is_confirmed():
    assert (part_of(json.loads(made()), "splits") != LEAF).sum() > 2
    found = verifier.check(made(), MODEL, seed=0, require="proof")
    assert (found.outcome, found.verdict, found.evidence) == ("confirmed", "holds", "proof")


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (asking(k=195), "do not bound the slope"),
        (asking(k=0), "does not apply"),
        (asking(output_units=[0.5, 0.5]), "do not bound the slope"),
        (asking(input_units=[2.0] * 10), "do not bound the slope"),
        (asking(norm="2"), "slope"),
        *(
            (changing("multipliers", lambda found, factor=factor: found * factor), "do not bound the slope")
            for factor in (0, -1, 3, 1e-300, np.inf, np.nan)
        ),
        (changing("multipliers", lambda found: found[:-1]), "do not bound the slope"),
        (changing("multipliers", lambda found: [*found, 1.0]), "more splits or multipliers"),
        (changing("splits", lambda found: [*found, LEAF]), "more splits or multipliers"),
        (changing("splits", lambda found: found[:-1]), "cut short"),
        (changing("splits", lambda found: []), "cut short"),
        (changing("splits", lambda found: [LEAF, LEAF]), "do not bound the slope"),
        (changing("splits", lambda found: [3, 3, *found]), "does not vary"),
        (changing("splits", lambda found: [-2, *found]), "does not vary"),
        (lambda document: document["claims"][0].update(slope=None), "malformed"),
    ],
)
@pytest.mark.slow_except("*-do not bound the slope0", "*-cut short0")
def test_a_forged_proof_is_refused(edit, reason):
    with pytest.raises(InputError, match=reason):
        verifier.check(forged(made(), edit), MODEL, seed=0)


def on_box(graph, lower, upper, norm, k):
    inputs = len(lower)
    closeness = Closeness(0.01, norm, np.linspace(0.5, 1, inputs), np.arange(inputs) == 1)
    return Lipschitz(without_maxima(graph), Law(lower, upper, closeness, ""), k, np.ones(graph.output_size))


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
@pytest.mark.parametrize("kind", WITH_SECTORS)
@pytest.mark.slow_except("residual-1", "hinge-inf", "quotient-2", "log_softmax-1", "softmax-2", "silu-inf")
def test_the_checker_confirms_no_bound_that_a_pair_exceeds(kind, norm):
    """The multipliers of a true bound a little above a pair's slope are the best that a forger could offer."""
    rng = np.random.default_rng([WITH_SECTORS.index(kind), 7])
    for width in (1e-3, 0.5, np.inf):
        graph, centre = random_graph(rng, [kind, "relu"]), rng.normal(size=3)
        box, order = (centre - width, centre + width), float(norm)
        scales = on_box(graph, *box, norm, 1).law.scales
        x = centre + min(width, 3) * rng.uniform(-0.9, 0.9, (2000, 3))
        steps = 1e-5 * rng.choice([-1, -0.4, 1e-3, 0.4, 1], x.shape) * (scales > 0)
        x_prime = x + steps * scales
        jumps = np.linalg.norm(graph(x_prime) - graph(x), order, axis=1)
        best = np.argmax(jumps / (np.linalg.norm(steps, order, axis=1) + 1e-7))
        jump = length(evaluate(graph, x_prime[best]) - evaluate(graph, x[best]), norm)
        steepest = float(jump) / np.linalg.norm(steps[best], order)
        true = (on_box(graph, *box, norm, k) for k in 1.01 * (steepest + 1e-6) * 2.0 ** np.arange(40))
        with np.errstate(all="ignore"):
            prop, proof = next((prop, found) for prop in true if (found := SlopeSearch(prop).until(0.02)))
            record = {part: packed(values, part) for part, values in proof._asdict().items()}
            assert check_slope(prop, record) >= Cases(prop).count
            with pytest.raises(InputError):
                check_slope(on_box(graph, *box, norm, 0.9999 * steepest), record)


def test_the_checker_does_not_miss_a_slope_that_rounding_hides():
    matrices = ([[1e17], [1.0]], [[1.0, 1.0], [1.0, 0.0]], [[1.0, -1.0]])  # (1e17 x + x) - 1e17 x
    graph = verifier.load(chain(*((matrix, [0] * len(matrix)) for matrix in matrices), dtype=float))._graph
    cases = Cases(on_box(graph, np.zeros(1), np.ones(1), "2", 0.25))
    assert not cases.is_proved(0, cases.sectors, np.zeros(0))


@pytest.mark.parametrize(
    ("activation", "question"),
    [
        ("Relu", {"norm": "2", "inputs": Normal(0, 1)}),
        ("Tanh", {"norm": "1", "inputs": Mixture([1, 2], [Normal(0, 1), Normal(1, 2)])}),
        ("LeakyRelu", {"input_units": np.linspace(1, 2, 10), "output_units": [3, 1], "fixed": [4]}),
        ("Abs", {"inputs": Data(np.random.default_rng(1).random((3, 10))), "delta": 2.0}),
    ],
)
@pytest.mark.slow
def test_the_bound_that_a_profile_reports_is_proved_and_confirmed(activation, question):
    model, asked = random_model(np.random.default_rng(0), [10, 12, 12, 2], activation), ASKED | question
    (curve,) = verifier.profile(model, timeout=6, **asked).curves
    assert curve.steepest_slope <= curve.lipschitz_bound < 4 * curve.steepest_slope
    assert_proved_and_confirmed(model, k=1.03 * curve.lipschitz_bound, **asked)


@pytest.mark.slow
def test_the_proof_covers_normal_noise_around_data():
    inputs = Data(np.random.default_rng(1).random((3, 10)), noise="normal")
    assert_proved_and_confirmed(MODEL, k=210, eps=1e-9, delta=1.0, inputs=inputs)


@pytest.mark.parametrize(("name", "k"), [("controller", 12), ("controller_gelu", 23)])
@pytest.mark.slow_except("controller-*")
def test_an_exported_controller_of_sixteen_inputs_is_proved(shared, name, k):
    model = shared / f"data/exports/{name}.onnx"
    assert_proved_and_confirmed(model, k=k, eps=1e-9, delta=0.01, inputs=Uniform(-1, 1))
