"""Small random models, and brute force in onnxruntime on a dense sample of their inputs."""

import numpy as np
import onnx
import onnxruntime
from scipy import stats
from skl2onnx import to_onnx
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

import verifier
from tests.models import chain, random_model

DRAWS = 40_000
SLACK = 4 * (0.25 / DRAWS) ** 0.5
"""Four standard errors of a share in the sample."""

MIXED = verifier.Independent(
    [stats.bernoulli(0.3), stats.uniform(0, 1), stats.randint(0, 3), stats.norm(0.5, 0.2)]
)


def mixed_draws(rng):
    columns = (
        rng.random(DRAWS) < 0.3,
        rng.random(DRAWS),
        rng.integers(3, size=DRAWS),
        rng.normal(0.5, 0.2, DRAWS),
    )
    return np.column_stack(columns)


def run(model, rows, output=0):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {session.get_inputs()[0].name: rows.astype(np.float32)})[output]


def labels(model, rows):
    outputs = run(model, rows)
    return outputs if outputs.ndim == 1 else outputs.argmax(axis=1)


def perturbed(model, rng, noise):
    other = onnx.ModelProto.FromString(model.SerializeToString())
    for tensor in other.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        moved = values * (1 + noise * rng.normal(size=values.shape))
        tensor.CopyFrom(onnx.numpy_helper.from_array(moved.astype(values.dtype), tensor.name))
    return other


def network(rng, rows, outputs, activation="Relu"):
    """A random network whose outputs have the median 0 on the rows, so that every label occurs."""
    model = random_model(rng, [rows.shape[1], 6, 5, outputs], activation)
    bias = model.graph.initializer[-1]
    centred = onnx.numpy_helper.to_array(bias) - np.median(run(model, rows), axis=0)
    bias.CopyFrom(onnx.numpy_helper.from_array(centred.astype(np.float32), bias.name))
    return model


def trees(rng, rows, *, classifies):
    few = rows[:300].astype(np.float32)
    target = np.sin(3 * few @ rng.normal(size=rows.shape[1])) + few @ rng.normal(size=rows.shape[1])
    kind = GradientBoostingClassifier if classifies else GradientBoostingRegressor
    fitted = kind(n_estimators=5, max_depth=2, learning_rate=0.5, random_state=0)
    fitted.fit(few, target > np.median(target) if classifies else target)
    return to_onnx(fitted, few[:1], options={"zipmap": False} if classifies else None)


def linear(weights, bias=0.0):
    return chain(([weights], [bias]))


def assert_measures(ask, truth, *, proves):
    """The verdicts on either side of the true share are right, and their bounds hold it."""
    for eps, verdict in ((truth + 0.06, "holds"), (truth - 0.06, "violated")):
        if 0 < eps < 1:
            result = ask(eps=eps, require="proof" if proves else None)
            found = truth, eps, result.verdict, result.probability, result.work
            assert result.verdict == verdict, found
            assert result.evidence == "proof" or not proves, found
            assert result.probability.lower - SLACK <= truth <= result.probability.upper + SLACK, found
