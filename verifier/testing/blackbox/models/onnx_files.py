"""Converts batches of samples to the input tensors of an ONNX file."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from frontends.errors import InputError
from verifier.testing.blackbox.models.inlets import Inlet, cells_for
from verifier.testing.blackbox.subject import Layout, Sample

if TYPE_CHECKING:
    from frontends.onnx.black_box import BlackBox

Feed = Callable[[Sequence[Sample]], list[NDArray[Any]]]


def table_feed(box: "BlackBox", layout: Layout) -> Feed:
    sources = cells_for([Inlet(each.name, each.size, each.dtype.hasobject) for each in box.inlets], layout)
    return lambda batch: [
        _tensor(cells(batch), inlet.dtype).reshape(len(batch), -1)
        for cells, inlet in zip(sources, box.inlets, strict=True)
    ]


def series_feed(box: "BlackBox") -> Feed:
    if len(box.inlets) != 1:
        raise InputError(
            "an ONNX forecaster must have one input, for the values of a window; wrap it in a Python function"
        )
    return lambda batch: [
        np.array([[point["value"] for point in sample["history"]] for sample in batch], np.float64)
    ]


def text_feed(box: "BlackBox", _: object) -> Feed:
    if len(box.inlets) != 1 or not box.inlets[0].dtype.hasobject:
        raise InputError(
            "an ONNX model of texts must have one input, of strings; wrap it in a Python function that tokenises"
        )
    return lambda batch: [np.array(list(map(str, batch)), object)[:, None]]


def _tensor(cells: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.hasobject:
        return np.array(["" if cell is None else str(cell) for cell in cells], object)
    if dtype.kind != "f" and not all(cell is not None and float(cell).is_integer() for cell in cells):
        raise ValueError("the model takes only whole numbers, and a value is missing or is a fraction")
    with np.errstate(over="ignore"):
        return np.array(cells, np.float64 if dtype.kind == "f" else object).astype(dtype)
