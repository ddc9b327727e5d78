"""Real answers of every kind, about a model whose names are all hostile."""

import json
import threading
from dataclasses import replace

import numpy as np
import onnx
import pytest

import verifier
from tests.models import chain
from tests.verifier.report.reading import HOSTILE
from verifier.batch_results import BatchResult, JobResult
from verifier.results import NoiseLevel


@pytest.fixture(scope="session")
def answers(tmp_path_factory):
    """The model computes (ReLU(a), 0.5): its slope is 1 where a > 0, and its label changes at a = 0.5."""
    folder = tmp_path_factory.mktemp("answers")
    model = chain(([[1, 0], [0, 0]], [0, 0.5]), "Relu")
    model.graph.node[-1].output[0] = model.graph.output[0].name = f"y{HOSTILE}"
    file_name = HOSTILE.replace("/", "")
    onnx.save(model, folder / f"{file_name}.onnx")
    specification = folder / f"{file_name}.vnnlib"
    specification.write_text(
        "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "Y_0", "Y_1"))
        + "".join(f"(assert (>= X_{i} -1)) (assert (<= X_{i} 1))" for i in range(2))
        + "(assert (>= Y_0 0.75))"
    )
    network = verifier.load(folder / f"{file_name}.onnx")
    box = verifier.Uniform(-1, 1)
    named = verifier.probability.distributions.with_source(
        box, path=HOSTILE, sha256="0" * 64, names=[f"a{HOSTILE}", f"b{HOSTILE}"]
    )
    pairs = {"delta": 0.1, "inputs": named, "workers": 1}
    sampled = {"method": "sampling", "counterexamples": 200, **pairs}
    found = {
        "holds": verifier.verify(network, k=2, eps=0.01, **sampled),
        "violated": verifier.verify(network, k=0.5, eps=0.01, **sampled),
        "unknown": verifier.verify(network, k=0.5, eps=0.01, require="proof", **sampled),
        "label": verifier.verify(network, property="label", eps=1e-4, **sampled),
        "global": verifier.verify_global(network, counterexamples=50, **pairs),
        "spec": verifier.verify_spec(network, specification, counterexamples=50, workers=1),
        "local": verifier.verify_local(
            network, np.array([[0, 0], [0.45, 0], [0.9, 0]]), delta=0.1, largest_radius=True, workers=1
        ),
        "profile": verifier.profile([network, network], eps=[0.1, 0.01], **pairs),
    }
    jobs = [
        (HOSTILE, getattr(each, "verdict", "holds"), json.loads(each.to_json()), "")
        for each in found.values()
    ]
    jobs += [
        ("a", "refused", None, HOSTILE),
        ("b", "error", None, "out of memory"),
        ("c", "pending", None, ""),
    ]
    rows = (
        JobResult(number, name, ("robustness", HOSTILE), status, result, message, 0.5, reused=number == 1)
        for number, (name, status, result, message) in enumerate(jobs, 1)
    )
    return found | {
        "batch": BatchResult(tuple(rows)),
        "network": network,
        **_at_eps(found["local"], network, pairs),
    }


def _at_eps(local, network, pairs):
    """Answers with radii and levels of noise. Those take seconds to find, so they are filled in."""
    evidence = ["proof", "statistical", "proof"]
    rows = (
        replace(row, radius_at_eps=2 * row.safe_radius, radius_evidence=each)
        for row, each in zip(local.rows, evidence, strict=True)
    )
    (cancel := threading.Event()).set()
    noise = verifier.profile(network, property="label", eps=[0.1, 1e-9, 0], cancel=cancel, **pairs)
    levels = (0.1, 0.4, "statistical", 0.5), (1e-9, 1e-9, "proof", 1e-5), (0, None, None, 1e-12)
    curve = replace(noise.noise_curves[0], thresholds=tuple(NoiseLevel(*each) for each in levels))
    return {
        "radii": replace(local, rows=tuple(rows), question={**local.question, "eps": 0.25}),
        "noise": replace(noise, noise_curves=(curve,)),
    }
