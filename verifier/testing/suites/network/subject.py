"""The example inputs of a network, which the commands read for themselves."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from verifier.testing.blackbox.files import ENCODING
from verifier.testing.blackbox.parameters import Parameter
from verifier.testing.blackbox.subject import Layout, Subject

KEYS = (
    Parameter("data", "file", "Example inputs: a table, .npy, .npz[:NAME] or folder of images."),
    Parameter("test_data", "file", "Inputs to measure coverage on, in place of data."),
    Parameter("data_scale", "value", 'Multiply the data by this, such as "1/255".'),
    Parameter("bounds", "any", "The range that inputs near the scaled data keep to."),
    Parameter("columns", "columns", "The table's columns that are inputs, in order."),
    Parameter("ignore", "columns", "Columns of the table to leave out."),
    Parameter("label", "column", "The table's column of labels, which is left out."),
    Parameter("categorical", "columns", "Columns to make one-hot."),
    Parameter("names", "columns", "Names for all the table's columns."),
    Parameter("header", "boolean", "Whether the table's first row is names. By default it is detected."),
    ENCODING,
)


@dataclass(frozen=True, kw_only=True)
class NetworkSubject(Subject):
    options: Mapping[str, Any]
    """Those of the commands that say where the data is and how to read it."""
    test_data: str | None


def read_subject(settings: Mapping[str, Any], *_: object) -> NetworkSubject:
    options = {name: value for name, value in settings.items() if value is not None and name != "test_data"}
    return NetworkSubject(layout=Layout(), options=options, test_data=settings["test_data"])
