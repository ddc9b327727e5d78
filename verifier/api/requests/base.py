"""The base class of requests, and the decorator that derives a public Python function from one."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import update_wrapper
from math import inf
from pkgutil import resolve_name
from typing import Any, ClassVar, ParamSpec, TypeVar, get_args

from verifier.api.requests.options import Option, Options, declarations, options_of

Parameters = ParamSpec("Parameters")
Asked = TypeVar("Asked", bound="Request")
Answer = TypeVar("Answer")


@dataclass(frozen=True, eq=False)
class Request(Options):
    """The arguments of one command, as a dataclass. The docstring of a subclass is that command's help text."""

    command: ClassVar[str]
    function: ClassVar[str]
    """The function that answers the request, as "module:name". It is imported late, to keep `--help` fast."""
    extra_files: ClassVar[tuple[Option, ...]] = ()
    """Options that name output files, such as a report, which are made from the result alone and so are not fields."""

    @classmethod
    def options(cls) -> dict[str, Option]:
        """Return all the options of the command by name, in the order of its help."""
        every = sorted([*cls.extra_files, *options_of(cls).values()], key=lambda option: option.section)
        return {option.name: option for option in every}

    def answer(self) -> Any:
        return resolve_name(self.function)(**vars(self))

    def check_files(self, writes: Mapping[str, str]) -> None:
        """Refuse output files that this request cannot produce. `writes` maps option names to output paths."""

    def uses_own_decision(self) -> bool:
        """Return whether labels come from the model's own label output, if it has one, and not from a given rule."""
        return False

    def searches(self) -> float:
        """Return how many searches the request runs. The time limit is per search, and they share the reading time."""
        return 1

    def reading_seconds(self) -> float:
        """Return the number of seconds that reading the request's files may take."""
        return inf


def answers(
    kind: Callable[Parameters, Asked],
) -> Callable[[Callable[[Asked], Answer]], Callable[Parameters, Answer]]:
    """Return a decorator that turns `f(request)` into a public function whose arguments are the request's fields.

    Type checkers and `help` see the signature of the dataclass `kind`, and the docstring gains a line for each field.
    """

    def decorate(function: Callable[[Asked], Answer]) -> Callable[Parameters, Answer]:
        def public(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Answer:
            try:
                signature.bind_partial(
                    *arguments, **keywords
                )  # a mistyped keyword is named before a missing one
                signature.bind(*arguments, **keywords)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(kind(*arguments, **keywords))

        parameters = [each.replace(annotation=get_args(each.annotation)[0]) for each in _parameters(kind)]
        result = function.__annotations__["return"]
        update_wrapper(public, function)
        vars(public)["__signature__"] = signature = inspect.Signature(parameters, return_annotation=result)
        public.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": result}
        public.__doc__ = f"{inspect.getdoc(function)}\n\n{_reference(kind)}"
        return public

    return decorate


def _parameters(kind: Any) -> list[inspect.Parameter]:
    """Return the request's parameters, with its own keywords before those that it inherits."""
    own = inspect.get_annotations(kind)
    every = inspect.signature(kind).parameters.values()
    return sorted(every, key=lambda p: (p.kind, p.kind is p.KEYWORD_ONLY and p.name not in own))


def _reference(kind: Any) -> str:
    lines = ["Args:"]
    for name in (each.name for each in _parameters(kind)):
        declared = declarations(kind)[name]
        text = declared.python_help
        if isinstance(declared, Option) and not text:
            # The help of a flag may call the value by its metavar, as in "at most D apart".
            name += f" ({declared.metavar})" * (len(declared.metavar) == 1)
            text = declared.help + f" Default: {declared.otherwise}." * bool(declared.otherwise)
        lines += textwrap.wrap(f"{name}: {text}", 110, initial_indent=" " * 4, subsequent_indent=" " * 8)
    lines += ["", "Raises:", "    InputError: If a model, a file or an argument cannot be used."]
    return "\n".join(lines)
