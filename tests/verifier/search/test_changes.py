"""Changes of brightness, contrast and position, and the options of all kinds of noise."""

import json
from itertools import product

import numpy as np
import pytest
from scipy import ndimage

import verifier
from domains.interval import Interval
from tests.models import chain
from tests.verifier.checker.forging import asking, forged
from verifier import Data, InputError
from verifier.checker.question import Reader
from verifier.probability.distributions.law import Cells, Closeness
from verifier.report.wording.properties import bare_question

SHAPE = (3, 8, 9)
SIZE = 216
IMAGES = np.random.default_rng(0).choice([0.0, 0.03, 0.3, 0.6, 1.0], (2, *SHAPE))
DELTAS = {"brightness": 0.2, "contrast": 0.5, "shift": 1.5}


def changed(kind, image, amounts):
    if kind == "shift":
        return ndimage.shift(image, (0, *amounts), order=1, mode="nearest")
    step = 1 if kind == "brightness" else image - image.mean(axis=(1, 2), keepdims=True)
    return (image + amounts[0] * step).clip(0, 1)


def law_of(kind):
    data = Data(IMAGES, bounds=(0, 1), noise=kind)._for_input((1, SIZE))
    return data._pair_law(Closeness(DELTAS[kind], "inf", np.ones(SIZE), np.zeros(SIZE, bool)))


@pytest.mark.parametrize("kind", DELTAS)
def test_the_search_and_the_checker_change_an_image_as_defined(kind):
    law, rng, model = law_of(kind), np.random.default_rng(1), chain((np.zeros((1, SIZE)), [0.0]))
    ask = {"eps": 0.5, "k": 1, "delta": DELTAS[kind], "inputs": Data(IMAGES, bounds=(0, 1), noise=kind)}
    document = json.loads(verifier.verify(model, certificate=True, **ask).certificate)
    checkers = Reader(document, verifier.load(model)).law
    for amounts in rng.uniform(-DELTAS[kind], DELTAS[kind], (8, law.change.dimension)):
        wanted = changed(kind, IMAGES[1], amounts).ravel()
        pairs = law.draw(Cells(Interval.point(amounts[None]), np.ones(1, int)), rng)
        np.testing.assert_allclose(pairs.x_prime[0], wanted, atol=1e-12)
        np.testing.assert_allclose(checkers.unclipped(pairs.x[0], amounts).clip(0, 1), wanted, atol=1e-12)
        assert law.admits(pairs.x, pairs.x_prime)[0]
        assert not law.admits(pairs.x, (pairs.x_prime + 1e-6 * rng.random(SIZE)).clip(0, 1))[0]


@pytest.mark.parametrize("kind", DELTAS)
def test_the_zonotope_of_a_cell_holds_its_images(kind):
    law, rng = law_of(kind), np.random.default_rng(2)
    low, high = np.array([[0.02, -0.9], [0.17, -0.4]])[:, None, : law.change.dimension]
    zonotope, forms = (
        law.enclosure(Cells(Interval(low, high), np.zeros(1, int)), 8),
        rng.normal(size=(200, SIZE)),
    )
    reach = np.abs(forms @ zonotope.generators[0].T).sum(axis=1) + np.abs(forms) @ zonotope.radius[0]
    images = np.array(
        [changed(kind, IMAGES[0], at).ravel() for at in product(*np.linspace(low[0], high[0], 9).T)]
    )
    assert zonotope.bounds.contains(images).all()
    assert (np.abs((images - zonotope.centre) @ forms.T) <= reach).all()


def probe(kind, amounts, slack):
    """Label 1 where the changed first image is within `slack`, in the 1-norm, of its change by `amounts`."""
    target, eye = changed(kind, IMAGES[0], amounts).ravel(), np.eye(SIZE)
    distances = (np.vstack([eye, -eye]), np.concatenate([-target, target]))
    return chain(distances, "Relu", (-np.ones((1, 2 * SIZE)), [slack]), dtype=np.float64)


def asked(kind, **more):
    inputs = Data(IMAGES, bounds=(0, 1), noise=kind)
    return {"property": "label", "decision": "threshold:0", "delta": DELTAS[kind], "inputs": inputs} | more


@pytest.mark.parametrize("kind", ["brightness", "contrast", pytest.param("shift", marks=pytest.mark.slow)])
def test_a_narrow_band_of_amounts_that_changes_the_label_is_found(kind):
    amounts = DELTAS[kind] * np.array([-0.77, 0.31])
    model = probe(kind, amounts, 0.02 if kind == "shift" else 1e-4)
    result = verifier.verify(model, **asked(kind, eps=1e-12))
    assert result.verdict == "violated"
    assert result.probability.upper < 1e-4
    np.testing.assert_allclose(
        result.counterexample.x_prime, changed(kind, IMAGES[0], amounts).ravel(), atol=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize("eps", [0, 1e-9])
@pytest.mark.parametrize("kind", DELTAS)
def test_a_band_just_beyond_delta_is_proved_out_of_reach(kind, eps):
    model = probe(kind, DELTAS[kind] * np.array([1.05, 0.3]), 0.1)
    result = verifier.verify(model, **asked(kind, eps=eps, certificate=True))
    assert (result.verdict, result.evidence, result.probability.upper) == ("holds", "proof", 0)
    assert verifier.check(result.certificate, model, require="proof").outcome == "confirmed"
    wider = forged(result.certificate, asking(delta=1.1 * DELTAS[kind]))
    assert (
        verifier.check(wider, model, require="proof", arithmetic="real", timeout=1).outcome == "inconclusive"
    )


@pytest.mark.parametrize(("k", "verdict"), [(2.01, "holds"), (1.99, "violated")])
def test_the_slope_along_a_change_of_brightness_is_found_down_to_the_smallest_changes(k, verdict):
    # Off the bounds, the first two inputs move the output by 2, and the others cancel.
    model = chain((np.array([[1, 1, *[5, -5] * 10]]), [0.0]))
    inputs = Data(np.full((1, 22), 0.5), bounds=(0, 1), noise="brightness")
    result = verifier.verify(model, eps=1e-12, k=k, delta=0.1, inputs=inputs)
    assert (result.verdict, result.probability.upper == 0) == (verdict, verdict == "holds")


def test_a_worst_case_for_each_row_has_a_counterexample_that_the_checker_confirms():
    model, ask = probe("shift", [0.4, -1.2], 8.0), asked("shift")
    result = verifier.verify_local(model, ask["inputs"], delta=1.5, decision="threshold:0", certificate=True)
    assert [(row.verdict, row.evidence) for row in result.rows] == [("violated", "proof"), ("holds", "proof")]
    assert [claim.outcome for claim in verifier.check(result.certificate, model).claims] == ["confirmed"] * 2


def test_a_certificate_for_one_noise_is_not_one_for_another():
    model = probe("brightness", [0.9], 0.1)
    result = verifier.verify(model, **asked("brightness", eps=1e-9, certificate=True))
    assert "change of brightness of up to 0.2" in bare_question(result.question)
    with pytest.raises(InputError, match="another question"):
        verifier.check(result.certificate, model, inputs=Data(IMAGES, bounds=(0, 1)))


@pytest.mark.parametrize(
    ("rows", "noise", "changes", "says"),
    [
        (IMAGES, "normal", {"eps": 0}, "no worst case"),
        (IMAGES, "normal", {"method": "smt"}, "uniform noise"),
        (IMAGES, "contrast", {"delta": 1.5}, "at most 1"),
        (IMAGES, "shift", {"delta": 9}, "a side of the image has 8"),
        (IMAGES.reshape(2, -1), "shift", {}, "needs images"),
        ((255 * IMAGES).astype(np.uint8), "shift", {"delta": 2}, "raw pixels"),
        (IMAGES, "pink", {}, "one of uniform, normal"),
    ],
)
def test_noise_that_cannot_apply_is_refused(rows, noise, changes, says):
    ask = {"eps": 0.01, "k": 1, "delta": 0.1} | changes
    with pytest.raises(InputError, match=says):
        verifier.verify(chain((np.zeros((1, SIZE)), [0.0])), inputs=Data(rows, noise=noise), **ask)
