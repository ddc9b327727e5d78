"""Which form of a model onnxruntime runs: the file as it is, or the same graph in another precision."""

from collections.abc import Iterator, Sequence

import numpy as np
from onnx import ModelProto

from frontends.errors import InputError
from frontends.network import Port
from frontends.onnx.batches import with_open_batch
from frontends.onnx.inputs import leading_extent
from frontends.onnx.precision import converted, roughly_equal
from frontends.onnx.runner import Runner, probes
from frontends.onnx.sessions import RuntimeFailureError

_WIDER = {"float16": ("float64", "float32"), "float32": ("float64",), "float64": ()}


def own_runner(model: ModelProto, inputs: Sequence[Port], fixed_batch: int) -> Runner:
    """The model as it is. Where onnxruntime has no kernel for its type, as for a float64 Conv, in float32."""
    try:
        return Runner(model, inputs, fixed_batch=fixed_batch)
    except RuntimeFailureError as error:
        if "Could not find an implementation" in str(error):
            try:
                return Runner(converted(model, "float32"), inputs, fixed_batch=fixed_batch)
            except RuntimeFailureError:
                pass
        raise InputError(
            f"onnxruntime cannot run the model ({error}); "
            "export it again with standard operators and an older opset, or upgrade onnxruntime"
        ) from error


def wider_runners(model: ModelProto, inputs: Sequence[Port], own: Runner) -> Iterator[Runner]:
    """The model in each more precise type that onnxruntime can run it in, the most precise first."""
    for precision in _WIDER[own.precision]:
        runner = _attempt(converted(model, precision), inputs)
        if runner and runner.shapes == own.shapes and runner.precision == precision:
            yield runner


def best_runner(model: ModelProto, inputs: Sequence[Port], own: Runner) -> Runner:
    """For a graph outside the IR: the most precise form that agrees with the file, in batches if it can."""
    rows = probes(own.size)
    if not np.array_equal(own(rows), own(rows), equal_nan=True):
        raise InputError(
            "two runs on the same input differ, so the model is not a function of its input; "
            "export it in inference mode"
        )
    best = batching_runner(model, inputs, own)
    wider = wider_runners(model if best is own else best.model, inputs, own)
    return next((runner for runner in wider if _agrees(runner, own) is not False), best)


def batching_runner(model: ModelProto, inputs: Sequence[Port], own: Runner) -> Runner:
    """For a model that was exported for one example, a form that takes many if it agrees. Else `own`."""
    runner = _attempt(with_open_batch(model, 1), inputs) if leading_extent(model.graph) == 1 else None
    if runner and runner.shapes == own.shapes and runner.takes_batches and _agrees(runner, own):
        return runner
    return own


def _agrees(runner: Runner, own: Runner) -> bool | None:
    """None if the file overflows on every probe, which a wider type need not do."""
    rows = probes(own.size)
    expected = own(rows)
    finite = np.isfinite(expected).all(axis=1)
    try:
        return roughly_equal(runner(rows)[finite], expected[finite], own.precision) if finite.any() else None
    except RuntimeFailureError:
        return False


def _attempt(model: ModelProto, inputs: Sequence[Port]) -> Runner | None:
    try:
        return Runner(model, inputs)
    except RuntimeFailureError:
        return None
