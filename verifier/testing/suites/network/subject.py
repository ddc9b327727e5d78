"""Describes a network's example inputs. They are not loaded here, since each request reads them itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from verifier.api.requests.options import options_of
from verifier.api.requests.sources import DataFile
from verifier.testing.blackbox.files import ENCODING
from verifier.testing.blackbox.parameters import Parameter, Type, as_list
from verifier.testing.blackbox.subject import Layout, Subject


def _key(name: str, type: Type) -> Parameter:
    return Parameter(name, type, options_of(DataFile)[name].help)


KEYS = (
    _key("data", "file"),
    Parameter("test_data", "file", "Inputs to measure coverage on, in place of data."),
    Parameter("data_scale", "value", 'Multiply the data by this, such as "1/255".'),
    _key("bounds", "any"),
    _key("columns", "columns"),
    _key("ignore", "columns"),
    _key("label", "column"),
    _key("categorical", "columns"),
    _key("names", "columns"),
    _key("header", "boolean"),
    ENCODING,
)


@dataclass(frozen=True, kw_only=True)
class NetworkSubject(Subject):
    options: Mapping[str, Any]
    """The request options that say where the data is and how to read it."""
    test_data: str | None

    def named(self, name: str, choices: Any) -> list[str]:
        """Leave columns as they are written. Only the request knows their names, from the model or its inputs."""
        return list(map(str, as_list(choices)))


def read_subject(settings: Mapping[str, Any], *_: object) -> NetworkSubject:
    options = {name: value for name, value in settings.items() if value is not None and name != "test_data"}
    return NetworkSubject(layout=Layout(), options=options, test_data=settings["test_data"])
