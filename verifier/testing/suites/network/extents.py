"""The range of a network's example inputs. It shows a forgotten scale, with which nearly any network passes."""

from collections.abc import Mapping
from math import inf, prod
from typing import Any, TypedDict

from frontends.data.messages import counted
from frontends.errors import InputError
from verifier.testing.blackbox.parameters import as_list

READING = ("data", "data_scale", "columns", "ignore", "label", "categorical", "names", "header", "encoding")
"""The keys that say which values the network gets."""

_AT_ONCE = 1 << 20
_GREY, _WHITE = 128, 255


class Extent(TypedDict):
    """Of the values in the file, before its `scale`."""

    rows: int
    low: float
    high: float
    scale: str | None
    lacks_scale: bool
    """Whether they look like raw pixels, and no scale is stated."""


def extent_of(onnx: str, outputs: Any, reading: Mapping[str, Any]) -> Extent:
    """The network is needed for the shape of one example."""
    from frontends.data.features import TableOptions
    from frontends.data.reader import open_examples
    from frontends.onnx.reader import read_network
    from verifier.api.examples import shape_of
    from verifier.probability.distributions.columns import Columns
    from verifier.testing.blackbox.files import names_of

    try:
        shape = shape_of(read_network(onnx, output=_words(outputs)))
    except InputError:  # which of several outputs is meant may follow only from its label
        shape = shape_of(read_network(onnx, output=_words(outputs), for_decision=True))
    options = TableOptions(
        columns=_words(reading.get("columns")),
        ignore=_words(reading.get("ignore")),
        label=_words(reading.get("label")),
        categorical=_words(reading.get("categorical")),
        names=names_of({"names": _words(reading.get("names"))}),
        header=reading.get("header"),
        encoding=reading.get("encoding"),
    )
    examples = open_examples(reading["data"], shape, options)
    low, high, are_pixels, are_image = inf, -inf, False, False
    for number, rows in enumerate(examples.batches(1 + _AT_ONCE // prod(shape))):
        low, high = min(low, float(rows.min())), max(high, float(rows.max()))
        if not number:
            first = Columns.of(rows, examples.names, shape, as_bytes=examples.form.dtype == "uint8")
            are_pixels, are_image = first.are_pixels, first.are_image
    # Resizing leaves shades that are not whole numbers.
    is_raw = are_pixels or (are_image and low >= 0 and _GREY < high <= _WHITE)
    scale = None if reading.get("data_scale") is None else str(reading["data_scale"])
    return Extent(rows=examples.count, low=low, high=high, scale=scale, lacks_scale=is_raw and scale is None)


def in_words(extent: Extent) -> str:
    scaled = f", which are multiplied by {extent['scale']}" * (extent["scale"] is not None)
    return (
        f"{counted(extent['rows'], 'row')}, with values from {extent['low']:g} to {extent['high']:g}{scaled}"
    )


def doubt(extent: Extent | None) -> str | None:
    """Why a pass on these inputs may mean nothing."""
    if extent is None or not extent["lacks_scale"]:
        return None
    return (
        f"the data looks like raw pixels, from {extent['low']:g} to {extent['high']:g}; set data_scale to "
        '"1/255" if the network takes 0 to 1, or to 1 if it takes them as they are'
    )


def _words(value: Any) -> list[str]:
    return list(map(str, as_list(value)))
