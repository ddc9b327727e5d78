"""Feeding samples to an ONNX file."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from frontends.data.messages import counted, listed
from frontends.errors import InputError
from verifier.blackbox.subject import Sample

if TYPE_CHECKING:
    from frontends.onnx.black_box import BlackBox
    from verifier.blackbox.tabular.subject import TableLayout

Feed = Callable[[Sequence[Sample]], list[NDArray[Any]]]


def table_feed(box: "BlackBox", layout: "TableLayout") -> Feed:
    """One input for each column, by name, or else one matrix, in which categories are one-hot if its width says so."""
    names = list(layout.kinds)
    places = {_bare(name): place for place, name in enumerate(names)}
    if all(_bare(inlet.name) in places and inlet.size == 1 for inlet in box.inlets):
        chosen = [(places[_bare(inlet.name)], inlet.dtype) for inlet in box.inlets]
        return lambda batch: [_tensor([row[place] for row in batch], dtype) for place, dtype in chosen]
    if len(box.inlets) != 1:
        inputs = listed([inlet.name for inlet in box.inlets])
        raise InputError(
            f"the model's inputs ({inputs}) are not named like the columns ({listed(names)}); rename them with names"
        )
    (inlet,) = box.inlets
    if inlet.size in (None, len(names)) and (inlet.dtype.hasobject or "text" not in layout.kinds.values()):
        return lambda batch: [
            _tensor([cell for row in batch for cell in row], inlet.dtype).reshape(len(batch), -1)
        ]
    spread = [
        (place, value) for place, name in enumerate(names) for value in layout.categories.get(name, [...])
    ]
    if inlet.size not in (None, len(spread)) or any(
        layout.kinds[name] == "text" for name in set(names) - set(layout.categories)
    ):
        raise InputError(
            f"the data gives {counted(len(names), 'column')} ({listed(names)}), or {len(spread):,} inputs with one-hot "
            f"categories, but the model has {inlet.size}; correct label, ignore, columns or categorical"
        )

    def one_hot(batch: Sequence[Sample]) -> list[NDArray[Any]]:
        cells = [
            row[place] if value is ... else row[place] == value for row in batch for place, value in spread
        ]
        return [_tensor(cells, inlet.dtype).reshape(len(batch), -1)]

    return one_hot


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


def _bare(name: str) -> str:
    """Exporters replace what is not a letter or a digit."""
    return "".join(filter(str.isalnum, name.casefold()))


def _tensor(cells: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.hasobject:
        return np.array(["" if cell is None else str(cell) for cell in cells], object)
    if dtype.kind != "f" and not all(cell is not None and float(cell).is_integer() for cell in cells):
        raise ValueError("the model takes only whole numbers, and a value is missing or is a fraction")
    with np.errstate(over="ignore"):
        return np.array(cells, np.float64 if dtype.kind == "f" else object).astype(dtype)
