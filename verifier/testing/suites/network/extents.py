"""Reports the range of a network's example inputs, and warns of pixels that were not scaled."""

from collections.abc import Mapping
from typing import Any, TypedDict

from frontends.data.messages import counted
from frontends.errors import InputError
from verifier.api import extents
from verifier.api.requests.options import options_of
from verifier.api.requests.sources import DataFile, ModelFile
from verifier.testing.blackbox.parameters import as_list
from verifier.testing.suites.network.keys import texts_of

READING = ("data", "data_scale", "columns", "ignore", "label", "categorical", "names", "header", "encoding")
"""The keys of `[subject]` that determine which values the network receives."""


class Extent(TypedDict):
    """The range of the values in a data file, before its `scale` is applied. It is stored with a case's result."""

    rows: int
    low: float
    high: float
    scale: str | None
    lacks_scale: bool
    """Whether the values look like raw pixels although no scale is stated."""


def with_scale(found: extents.Extent, scale: str | None) -> Extent:
    lacks_scale = found["are_raw_pixels"] and scale is None
    return Extent(
        rows=found["rows"], low=found["low"], high=found["high"], scale=scale, lacks_scale=lacks_scale
    )


def read_extent(onnx: str, outputs: Any, settings: Mapping[str, Any]) -> Extent:
    """Return the range of the values in a data file. The network is loaded only for the shape of its input."""
    from verifier.api import examples
    from verifier.api.models import read_model

    file = ModelFile(model=onnx, output=tuple(map(str, as_list(outputs))))
    try:
        network = read_model(file, settings["data"], for_decision=False)
    except InputError:  # of several outputs, the one that is meant may be identifiable only as the decision
        network = read_model(file, settings["data"], for_decision=True)
    texts = texts_of(options_of(DataFile), settings)
    options = DataFile.from_texts(texts)
    opened = examples.open_data(settings["data"], options, network)
    found = extents.extent_of_examples(opened, examples.shape_of(network))
    return with_scale(found, texts.get("data_scale", (None,))[0])


def in_words(extent: Extent) -> str:
    scaled = f", which are multiplied by {extent['scale']}" * (extent["scale"] is not None)
    values = f"values from {extent['low']:g} to {extent['high']:g}"
    return f"{counted(extent['rows'], 'row')}, with {values}{scaled}"


def doubt(extent: Extent | None) -> str | None:
    """Return a warning if the data looks like unscaled pixels, on which a pass may mean nothing, or else None."""
    if extent is None or not extent["lacks_scale"]:
        return None
    return (
        f"the data looks like raw pixels, from {extent['low']:g} to {extent['high']:g}; set data_scale to "
        '"1/255" if the network takes 0 to 1, or to 1 if it takes them as they are'
    )
