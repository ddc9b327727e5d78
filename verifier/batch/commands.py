"""What a job can say. It is read off the commands' own declarations, so a new flag is a new column."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from frontends.data.messages import quoted
from frontends.errors import InputError
from frontends.spelling import nearest
from verifier.cli import options
from verifier.cli.groups import flattened, refusal
from verifier.cli.local import local
from verifier.cli.robustness import global_robustness, robustness
from verifier.cli.spec import spec

COMMANDS = {
    name: flattened(command)
    for name, command in (
        ("robustness", robustness),
        ("local", local),
        ("global", global_robustness),
        ("spec", spec),
    )
}

OF_THE_BATCH = ("json", "scheduler")
"""Flags of the commands that no single job may have."""

_SYNONYMS = {
    "onnx": "model",
    "network": "model",
    "vnnlib": "specification",
    "spec": "specification",
    "epsilon": "eps",
}

Values = dict[str, tuple[str, ...]]
"""What a job says, by the settings' names, in the spelling of the command line."""


@dataclass(frozen=True)
class Setting:
    """An argument or flag, which is a column of the jobs file."""

    name: str
    declaration: Any
    """The annotation that Typer reads."""

    @property
    def flag(self) -> str | None:
        """None for an argument."""
        return self._info.default if isinstance(self._info, typer.models.OptionInfo) else None

    @property
    def title(self) -> str:
        return self.name.replace("_", "-")

    @property
    def metavar(self) -> str:
        return self._info.metavar or ""

    @property
    def help(self) -> str:
        return str(self._info.help)

    @property
    def is_file(self) -> bool:
        return any(isinstance(each, options.File) for each in get_args(self.declaration))

    @property
    def is_written(self) -> bool:
        return options.File.WRITTEN in get_args(self.declaration)

    @property
    def choices(self) -> tuple[str, ...]:
        return tuple(word for kind in self._kinds if get_origin(kind) is Literal for word in get_args(kind))

    def holds(self, *kinds: type) -> bool:
        return any((get_origin(kind) or kind) in kinds for kind in self._kinds)

    def words(self, values: Sequence[str]) -> list[str]:
        if self.flag is None:
            return list(values)
        if self.holds(bool):
            on, _, off = self.flag.partition("/")
            return [word for value in values if (word := on if value == "true" else off)]
        return [word for value in values for word in (self.flag, value)]

    @property
    def _info(self) -> Any:
        return get_args(self.declaration)[1]

    @property
    def _kinds(self) -> tuple[Any, ...]:
        kind = get_args(self.declaration)[0]
        return get_args(kind) if type(None) in get_args(kind) else (kind,)


def settings_of(command: Callable[..., Any]) -> dict[str, Setting]:
    return {
        name: Setting(name, each.annotation)
        for name, each in inspect.signature(command).parameters.items()
        if get_origin(each.annotation) is Annotated and name not in OF_THE_BATCH
    }


TAKEN = {name: settings_of(command) for name, command in COMMANDS.items()}
"""The settings of each command, in the order of its help."""

SETTINGS = {name: setting for taken in TAKEN.values() for name, setting in taken.items()} | {
    "command": Setting("command", options.JobCommand),
    "memory": Setting("memory", options.Memory),
}


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


_NAMES = {_bare(name): name for name in (*SETTINGS, "name", *OF_THE_BATCH)} | _SYNONYMS


def name_for(text: str) -> str | None:
    """The setting that a heading means, in any letter case and with or without dashes."""
    return _NAMES.get(_bare(text))


def nearest_name(text: str) -> str | None:
    """A near spelling, or else a word in a heading such as `Limit (timeout)`."""
    within = filter(None, map(name_for, re.findall(r"[a-z]+", text.casefold())))
    near = nearest(_bare(text), _NAMES)
    meant = _NAMES[near] if near else next(within, None)
    return meant and meant.replace("_", "-")


def words(command: str, values: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """The words after `verify`."""
    return (command, *(w for name, each in TAKEN[command].items() for w in each.words(values.get(name, ()))))


def parsed(arguments: Iterable[str]) -> dict[str, Any]:
    """The value of every setting, defaults included, as the command itself would understand the words."""
    command, *rest = arguments
    try:
        return dict(_parser(command).make_context(command, rest).params)
    except typer.TyperException as error:
        raise refusal(error, [command]) from None


def refuse_foreign(command: str, names: Iterable[str]) -> None:
    for name in names:
        if name not in TAKEN[command] and name not in ("command", "memory"):
            raise InputError(
                f"`verify {command}` takes no {quoted(SETTINGS[name].title)}; leave it empty, or name "
                "another command"
            )


@cache
def _parser(command: str) -> Any:
    app = typer.Typer(add_completion=False)
    app.command(command)(COMMANDS[command])
    return typer.main.get_command(app)
