"""Declares options as annotations on the fields of a dataclass.

    rows: Annotated[int | None, Option("N", "Take only the first N rows.", check=checks.row_count)] = None

The field gives the option its name, type and default. That one line is the keyword `rows` of a Python function, the
flag `--rows`, a column of a batch and a key of a suite.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields, replace
from enum import Enum, IntEnum, auto
from functools import cache
from typing import Any, Literal, Self, TypeVar, Union, get_args, get_origin

from frontends.errors import InputError
from verifier.api.requests import checks, parsing

Value = TypeVar("Value")
Parser = Callable[[str, Any], Any]
Texts = dict[str, tuple[str, ...]]
"""The strings that a user gave for each option, by its name. A switch has "true" or "false"."""

_PARSERS: dict[type, Parser] = {bool: parsing.switch, int: parsing.whole_number, float: parsing.number}


class File(Enum):
    """Whether an option names an input file or an output file. Batches and the web server check paths by this."""

    READ = auto()
    WRITTEN = auto()


class Section(IntEnum):
    """The parts of a command's help, in order."""

    ARGUMENTS = auto()
    QUESTION = auto()
    INPUTS = auto()
    DISTANCE = auto()
    MODEL = auto()
    EVIDENCE = auto()
    EFFORT = auto()
    FILES = auto()


class MissingOptionError(InputError):
    """Raised if the required option `name` is missing. Callers catch it to say how to supply one in their format."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return MissingOptionError, (self.name, str(self))


@dataclass(frozen=True, eq=False)
class Option:
    """Declares an option that can be given as text. On the command line it is a flag, unless `section` is ARGUMENTS."""

    metavar: str
    help: str
    section: Section = Section.QUESTION
    _: KW_ONLY
    parse: Parser | None = None
    """Converts (flag, text) to the value, or (flag, texts) if it `repeats`. Numbers and switches need no parser."""
    check: Callable[[str, Any], Any] | None = None
    """Takes (name, value), and returns a valid value or raises InputError. A Literal field needs no check."""
    file: File | None = None
    repeats: bool = False
    once: bool = False
    """Whether giving the flag twice is refused. For other flags that do not repeat, the last one counts."""
    has_negative: bool = False
    """Whether a switch has the form --no-NAME too."""
    otherwise: str = ""
    """The text that the help shows as the default, such as "all cores", where the actual default is just None."""
    python_help: str = ""
    """The help for the Python function, if that takes the value in another form than the flag does."""
    # These follow from the field, unless they are given.
    name: str = ""
    choices: tuple[str, ...] = ()
    kind: type = str
    default: Any = None

    @property
    def title(self) -> str:
        return self.name.replace("_", "-")

    @property
    def flag(self) -> str:
        return f"--{self.title}"

    @property
    def is_argument(self) -> bool:
        return self.section is Section.ARGUMENTS

    @property
    def is_required(self) -> bool:
        return self.default is MISSING

    @property
    def is_written(self) -> bool:
        return self.file is File.WRITTEN

    def parsed(self, texts: Sequence[str]) -> Any:
        if len(texts) > 1 and not self.repeats:
            raise InputError(f"{self.flag} was given twice; keep one")
        given: Any = tuple(texts) if self.repeats else texts[0]
        parse = self.parse or _PARSERS.get(self.kind)
        return given if parse is None else parse(self.flag, given)

    def words(self, texts: Sequence[str]) -> list[str]:
        """Return the command-line words that set this option to `texts`."""
        if self.is_argument:
            return [f"./{text}" if text.startswith("-") else text for text in texts]
        if self.kind is bool:
            off = [f"--no-{self.title}"] * self.has_negative
            return [word for text in texts for word in ([self.flag] if text == "true" else off)]
        spelt = map(parsing.shortest, texts) if self.kind is float else texts
        return [word for text in spelt for word in (self.flag, text)]


@dataclass(frozen=True, eq=False)
class Keyword:
    """Declares an argument that is a Python object, such as a function or a Network, and so has no flag of its own.

    If `group` is set, the command line offers that class's options instead, and the field gets an instance of it.
    """

    python_help: str
    group: "type[Options] | None" = None
    check: Callable[[str, Any], Any] | None = None


@dataclass(frozen=True, eq=False)
class Options:
    """A dataclass whose fields are each annotated with an Option or a Keyword. The constructor validates them."""

    def __post_init__(self) -> None:
        defaults = {field.name: field.default for field in fields(self)}
        for name, declared in declarations(type(self)).items():
            value = getattr(self, name)
            if value is None and defaults[name] is None:
                continue
            if declared.check is not None:
                object.__setattr__(self, name, declared.check(name, value))
            elif isinstance(declared, Option) and declared.choices:
                checks.choice(name, value, declared.choices)
            elif isinstance(declared, Option) and bool in (declared.kind, type(declared.default)):
                checks.switch(name, value, is_written=declared.is_written)
        self.check_together()

    def check_together(self) -> None:
        """Refuse values that are each valid but conflict with each other."""

    def values_for(self, other: type, **changes: Any) -> dict[str, Any]:
        """Return keyword arguments for the dataclass `other`: this object's fields of the same names, and `changes`."""
        return {f.name: getattr(self, f.name) for f in fields(other) if hasattr(self, f.name)} | changes

    @classmethod
    def from_texts(cls, texts: Mapping[str, Sequence[str]]) -> Self:
        for name, option in options_of(cls).items():
            if option.is_required and name not in texts:
                raise MissingOptionError(name, f"missing option '{option.flag}'")
        values: dict[str, Any] = {}
        for name, declared in declarations(cls).items():
            if isinstance(declared, Option):
                values |= {name: declared.parsed(texts[declared.name])} if declared.name in texts else {}
            elif declared.group is not None and texts.keys() & options_of(declared.group):
                values[name] = declared.group.from_texts(texts)
        return cls(**values)


def _per_class(function: Callable[[type], Value]) -> Callable[[type], Value]:
    """`functools.cache` for a function of a class, typed so that mypy accepts the class as a hashable key."""
    return cache(function)


@_per_class
def declarations(owner: type) -> dict[str, Option | Keyword]:
    """Return each field's Option or Keyword. An Option is completed with its field's name, type and default."""
    found = {}
    for field in fields(owner):
        annotation, declared = get_args(field.type)
        if isinstance(declared, Option):
            is_union = get_origin(annotation) in (Union, type(int | None))
            members = get_args(annotation) if is_union else [annotation]
            first, *others = (member for member in members if member is not type(None))
            is_plain = not others and declared.file is None
            literals = get_args(first) if is_plain and get_origin(first) is Literal else ()
            name, choices = declared.name or field.name, declared.choices or literals
            kind = first if is_plain and first in _PARSERS else str
            declared = replace(declared, name=name, choices=choices, kind=kind, default=field.default)
        found[field.name] = declared
    return found


@_per_class
def options_of(owner: type) -> dict[str, Option]:
    """Return the command-line options of the dataclass `owner`, including those of nested groups, in help order."""
    found: list[Option] = []
    for field in fields(owner):
        declared = declarations(owner)[field.name]
        if isinstance(declared, Option):
            found.append(declared)
        elif declared.group is not None:
            # If the field `data` is required, so is its group's option of the same name.
            found += [
                replace(option, default=MISSING) if (name, field.default) == (field.name, MISSING) else option
                for name, option in options_of(declared.group).items()
            ]
    return {option.name: option for option in sorted(found, key=lambda option: option.section)}
