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
    rows = probes(sum(port.size for port in inputs))
    expected = own(rows)
    if not np.array_equal(expected, own(rows), equal_nan=True):
        raise InputError(
            "two runs on the same input differ, so the model is not a function of its input; "
            "export it in inference mode"
        )
    finite = np.isfinite(expected).all(axis=1)  # a wider type need not overflow where the file does

    def agrees(runner: Runner) -> bool:
        try:
            return not finite.any() or roughly_equal(runner(rows)[finite], expected[finite], own.precision)
        except RuntimeFailureError:
            return False

    best = own
    if leading_extent(model.graph) == 1:
        opened = with_open_batch(model, 1)
        runner = _attempt(opened, inputs)
        if (
            runner
            and finite.any()
            and runner.shapes == own.shapes
            and runner.takes_batches
            and agrees(runner)
        ):
            model, best = opened, runner
    return next(filter(agrees, wider_runners(model, inputs, own)), best)


def _attempt(model: ModelProto, inputs: Sequence[Port]) -> Runner | None:
    try:
        return Runner(model, inputs)
    except RuntimeFailureError:
        return None
