"""Flags that go together. A command takes a group as one parameter, and the user sees each of its flags."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from typer import Context, TyperException

from frontends.errors import InputError
from verifier.cli import options, suite_options
from verifier.cli.status import Status
from verifier.report.wording.figures import exact


class Group:
    """The base of a dataclass whose fields are flags."""


@dataclass(frozen=True)
class Reports(Group):
    report: options.Report = None
    junit: options.Junit = None


@dataclass(frozen=True)
class ModelSource(Group):
    url: suite_options.Url = None
    onnx: suite_options.Onnx = None
    python: suite_options.Python = None

    def given(self) -> dict[str, str]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if len(given) > 1:
            raise InputError(f"--{' and --'.join(given)} each name a model; keep one")
        return given


def command_words(context: Context) -> list[str]:
    """The command that is running, with the flags that were given, and its seed even if that was not."""
    words = context.command_path.split()
    for parameter in context.command.params:
        name, flag = str(parameter.name), parameter.opts[0]
        source, value = context.get_parameter_source(name), context.params.get(name)
        if name != "seed" and (source is None or source.name != "COMMANDLINE"):
            continue
        for each in value if isinstance(value, list | tuple) else [value]:
            text = exact(each) if isinstance(each, float) else str(each)
            if not flag.startswith("-"):
                words.append(f"./{text}" if text.startswith("-") else text)
            elif isinstance(each, bool):
                words.append(flag if each else parameter.secondary_opts[0])
            else:
                words += [flag, text]
    return words


def flattened(command: Callable[..., Status]) -> Callable[..., Status]:
    """The command with the fields of each group in place of the group, as Typer needs it."""
    groups: dict[str, type[Group]] = {}
    flat: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        kind = parameter.annotation
        if isinstance(kind, type) and issubclass(kind, Group):
            groups[parameter.name] = kind
            flat += inspect.signature(kind).parameters.values()
        else:
            flat.append(parameter)

    @wraps(command)
    def run(**given: Any) -> Status:
        built = {
            name: kind(*map(given.pop, inspect.signature(kind).parameters)) for name, kind in groups.items()
        }
        return command(**built, **given)

    vars(run)["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def refusal(error: TyperException, command: list[str]) -> InputError:
    """The parser's complaint in the form of our own. `command` has the words after `verify` that name it."""
    cause = " ".join(error.format_message().split()).replace("Value error, ", "").rstrip(".")
    return InputError(f"{cause[:1].lower()}{cause[1:]}; see `{' '.join(['verify', *command])} --help`")
