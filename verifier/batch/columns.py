"""The columns of a jobs file. They are the options of the requests, so a new option is a new column."""

import re
from collections.abc import Iterable
from dataclasses import replace

from frontends.data.messages import quoted
from frontends.errors import InputError
from frontends.spelling import nearest
from verifier.api.requests import REQUESTS
from verifier.api.requests.options import Option, Section
from verifier.api.requests.shared import Verification

COMMANDS = {name: kind for name, kind in REQUESTS.items() if issubclass(kind, Verification)}

OF_THE_BATCH = ("json", "scheduler")
"""The flags that apply to the whole batch, and so may not be columns."""

_COMMAND = Option("", "The question to ask. Else it follows from the options.", choices=(*COMMANDS, "label"))
_MEMORY = Option("SIZE", "End a job that holds more, such as 4GB.", otherwise="an equal share")
OF_EVERY_JOB = {"command": replace(_COMMAND, name="command"), "memory": replace(_MEMORY, name="memory")}
"""The columns that every job may have, although they are not options of any request."""

TAKEN = {
    command: {name: option for name, option in kind.options().items() if name not in OF_THE_BATCH}
    for command, kind in COMMANDS.items()
}
"""The options of each command, in the order of its help."""

AXES = ("model", "other", "specification", "delta", "k", "tolerance", "eps")
"""The options whose values form a grid, with a job for each combination. The last varies fastest."""

MODELS = ("model", "other")
"""The columns that name an ONNX file, whose weights may be in further files."""


def _column(name: str) -> Option:
    """Return an option as the first command declares it, with the choices of all. Each job's request checks its own."""
    declared = [taken[name] for taken in TAKEN.values() if name in taken]
    choices = dict.fromkeys(choice for option in declared for choice in option.choices)
    return replace(declared[0], choices=tuple(choices))


COLUMNS = OF_EVERY_JOB | {name: _column(name) for taken in TAKEN.values() for name in taken}
# The batch takes each .onnx argument for a `model`, so the second model of a question needs a flag.
COLUMNS["other"] = replace(
    COLUMNS["other"], section=Section.MODEL, help="The second ONNX file of an equivalence or a specification."
)

_SYNONYMS = {"onnx": "model", "network": "model", "epsilon": "eps", "favorable": "favourable"}
_SYNONYMS |= {"vnnlib": "specification", "spec": "specification"}


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


_NAMES = {_bare(name): name for name in (*COLUMNS, "name", *OF_THE_BATCH)} | _SYNONYMS


def name_for(text: str) -> str | None:
    """Return the column that a heading names, ignoring letter case and dashes, or None."""
    return _NAMES.get(_bare(text))


def nearest_name(text: str) -> str | None:
    """Suggest a column for an unknown heading: one with a similar name, or one whose name is a word in the heading."""
    within = filter(None, map(name_for, re.findall(r"[a-z]+", text.casefold())))
    near = nearest(_bare(text), _NAMES)
    meant = _NAMES[near] if near else next(within, None)
    return meant and meant.replace("_", "-")


def refuse_foreign(command: str, names: Iterable[str]) -> None:
    for name in names:
        if name not in TAKEN[command] and name not in OF_EVERY_JOB:
            raise InputError(
                f"`verify {command}` takes no {quoted(COLUMNS[name].title)}; leave it empty, or name "
                "another command"
            )
