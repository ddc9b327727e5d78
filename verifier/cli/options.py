"""Converts a request's options to Typer parameters, and declares the flags that several commands share."""

import inspect
from typing import Annotated, Any, Literal

import typer

from verifier.api.requests import options, shared
from verifier.api.requests.sources import DataFile

Many = list[str] | None


def flag(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help)


def parameter(option: options.Option) -> inspect.Parameter:
    """Return the Typer parameter for an option. It only collects text, which the request class then parses."""
    kind: Any = list[str] if option.repeats or option.once else str
    if option.is_argument:
        annotation: Any = Annotated[kind, typer.Argument(metavar=option.metavar, help=option.help)]
        return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation)
    kind = bool if option.kind is bool else Literal[option.choices] if option.choices else kind
    annotation = Annotated[kind | None, _flag_of(option)]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _flag_of(option: options.Option) -> Any:
    default = option.otherwise
    if not default and type(option.default) in (str, int, float) and not option.is_written:
        default = str(option.default).removesuffix(".0")
    note = "  [required]" if option.is_required else f"  [default: {default}]" * bool(default)
    names = option.flag + f"/--no-{option.title}" * option.has_negative
    return flag(names, option.metavar or None, option.help + note)


_TABLE = options.options_of(DataFile)

Json = Annotated[bool, flag("--json", None, "Print one JSON object and nothing else.")]
Report = Annotated[str | None, _flag_of(shared.REPORT)]
Junit = Annotated[str | None, _flag_of(shared.JUNIT)]
Label = Annotated[Many, _flag_of(_TABLE["label"])]
Ignore = Annotated[Many, _flag_of(_TABLE["ignore"])]
Names = Annotated[str | None, _flag_of(_TABLE["names"])]
Header = Annotated[bool | None, _flag_of(_TABLE["header"])]
Encoding = Annotated[str | None, _flag_of(_TABLE["encoding"])]
