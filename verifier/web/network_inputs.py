"""Describes a network's inputs, and the data that is given for them. It runs in a worker process."""

from collections.abc import Mapping
from typing import Any

from frontends.data.dataset import Examples
from frontends.errors import InputError
from frontends.network import Network
from verifier.api import examples
from verifier.api.columns import names_of
from verifier.api.extents import extent_of_examples
from verifier.api.models import read_model
from verifier.api.requests.options import options_of
from verifier.api.requests.sources import DataFile, ModelFile
from verifier.testing.blackbox.parameters import as_list
from verifier.testing.suites.network.extents import Extent, with_scale
from verifier.testing.suites.network.keys import texts_of


def read_extent(onnx: str, outputs: Any, settings: Mapping[str, Any]) -> Extent:
    """Return the range of the values in a data file. The network is loaded only for the form of its input."""
    network = _network(onnx, outputs, settings["data"])
    found = extent_of_examples(_opened(settings, network), examples.shape_of(network))
    return with_scale(found, texts_of(options_of(DataFile), settings).get("data_scale", (None,))[0])


def read_names(onnx: str, outputs: Any, settings: Mapping[str, Any]) -> list[str]:
    """Return the names of the network's inputs: the data's, or else the model's own. There may be none."""
    network = _network(onnx, outputs, settings.get("data"))
    of_data = _opened(settings, network).names if "data" in settings else None
    return list(of_data or names_of(None, network) or ())


def _network(onnx: str, outputs: Any, data: str | None) -> Network:
    file = ModelFile(model=onnx, output=tuple(map(str, as_list(outputs))))
    try:
        return read_model(file, data, for_decision=False)
    except InputError:  # of several outputs, the one that is meant may be identifiable only as the decision
        return read_model(file, data, for_decision=True)


def _opened(settings: Mapping[str, Any], network: Network) -> Examples:
    options = DataFile.from_texts(texts_of(options_of(DataFile), settings))
    return examples.open_data(settings["data"], options, network)
