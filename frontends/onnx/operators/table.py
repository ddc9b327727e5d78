"""The registry of the ONNX operators that can be translated to the IR.

Each operator is a function. Its positional parameters are the node's inputs, with None for an omitted one. Its
keyword-only parameters are the attributes, in lower case, and optionally `output_count`. It returns a tensor, or a list
of them with None for an output that it cannot express. A node with an attribute that the function does not name is
unsupported, which a function that takes `**options` must see to itself.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, TypeVar

from frontends.onnx.limits import UnsupportedError
from frontends.onnx.tensors import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    since: int
    takes_constants: bool
    """Whether the function accepts inputs that are all constant. If not, the first is converted to a `Variable`."""
    takes_integers: bool = False
    """Whether it accepts a `Variable` of booleans or integers. It must then give its result the right type."""
    takes_masks: bool = False
    """Whether it accepts a `Variable` with entries that are -infinity."""

    def __call__(
        self, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any], outputs: int
    ) -> list[Tensor | None]:
        parameters = signature(self.function).parameters.values()
        known = {parameter.name for parameter in parameters if parameter.kind is Parameter.KEYWORD_ONLY}
        keywords = {name.lower(): value for name, value in attributes.items()}
        takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
        if not takes_any and (unknown := [name for name in attributes if name.lower() not in known]):
            raise UnsupportedError(f"attribute {', '.join(unknown)}")
        if "output_count" in known:
            keywords["output_count"] = outputs
        result = self.function(*inputs, **keywords)
        results = result if isinstance(result, list) else [result]
        return (results + [None] * outputs)[:outputs]


OPERATORS: dict[str, list[Operator]] = {}
"""The versions of each operator, keyed by its name, or outside the default domain by "domain.name"."""


def operator(
    *names: str,
    since: int = 1,
    takes_constants: bool = False,
    takes_integers: bool = False,
    takes_masks: bool = False,
) -> Callable[[Function], Function]:
    """Register the decorated function as the translation of these operators, from opset `since` on.

    An operator that takes constants only moves entries about, so it also takes integers and masks.
    """
    takes = takes_constants, takes_constants or takes_integers, takes_constants or takes_masks

    def enter(function: Function) -> Function:
        for name in names:
            OPERATORS.setdefault(name, []).append(Operator(function, since, *takes))
        return function

    return enter


def find(name: str, opset: int) -> Operator | None:
    forms = [form for form in OPERATORS.get(name, []) if form.since <= opset]
    return max(forms, key=lambda form: form.since, default=None)


def require(attribute: str, value: object, *implemented: object) -> None:
    if value not in implemented:
        raise UnsupportedError(f"{attribute} = {value}")
