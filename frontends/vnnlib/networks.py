"""Reads the head of a VNN-LIB 2 file: its version, and the one or two networks that it declares."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from frontends.data.messages import quoted
from frontends.vnnlib.syntax import Form, LineError
from frontends.vnnlib.tensors import Role, Tensor, read_tensor

LAYOUT = "a VNN-LIB 2 file has (vnnlib-version <2.0>), then each (declare-network ...), then assertions"

_RELATIONS = ("equal-to", "isomorphic-to")
_VERSION = re.compile(r"<?(\d{1,9})\.\d{1,9}>?", re.ASCII)


@dataclass(frozen=True)
class Declaration:
    """A declared network. `isomorphic-to` is only a hint to a solver, so nothing is kept of it."""

    name: str
    tensors: tuple[Tensor, ...]
    line: int
    is_copy: bool
    """Whether it is `equal-to` the first network, and so has the same model."""

    def with_role(self, role: Role) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.role == role]

    @property
    def example_shapes(self) -> list[tuple[int, ...]]:
        """The shape of the only input, without and with a first axis of size 1. Several inputs give none."""
        shapes = [tensor.shape for tensor in self.with_role("input")]
        if len(shapes) != 1:
            return []
        return [shapes[0][1:], *shapes] if shapes[0][:1] == (1,) else shapes


def read_head(forms: Iterator[Form]) -> tuple[list[Declaration], Iterator[Form]]:
    """Return a file's networks, of which version 1 declares none, and the forms that follow them."""
    declared: list[Declaration] = []
    form = next(forms, None)
    if (version := form) is not None and version.operator == "vnnlib-version":
        _check_version(version)
        while (form := next(forms, None)) is not None and form.operator == "declare-network":
            declared.append(_network(form, declared))
        if not declared:
            raise LineError((form or version).line, f"expected (declare-network NAME ...); {LAYOUT}")
    return declared, chain([form] if form else [], forms)


def hidden_in(declared: Sequence[Declaration], network: Declaration) -> list[Tensor]:
    """Return the hidden tensors that a network's model is loaded with: its own, and those of a network equal to it."""
    alike = declared if declared[-1].is_copy else [network]
    return [tensor for each in alike for tensor in each.with_role("hidden")]


def _check_version(version: Form) -> None:
    found = _VERSION.fullmatch(_one_word(version.operands))
    # A later minor version only adds to the language, and whatever is unknown is refused where it occurs.
    if not found or int(found[1]) != 2:
        raise LineError(version.line, "cannot read this version; write <2.0>, or for VNN-LIB 1 no version")


def _network(form: Form, earlier: Sequence[Declaration]) -> Declaration:
    if not (name := _one_word(form.operands[:1])):
        raise LineError(form.line, f"expected (declare-network NAME ...); {LAYOUT}")
    if len(earlier) == 2:
        raise LineError(form.line, f"{quoted(name)} is a third network; at most two are supported")
    if earlier and name == earlier[0].name:
        raise LineError(form.line, f"{quoted(name)} is declared twice; give each network its own name")
    taken, tensors, relation = {tensor.name for each in earlier for tensor in each.tensors}, [], ""
    for item in form.operands[1:]:
        if isinstance(item, Form) and item.operator in _RELATIONS:
            if relation:
                raise LineError(item.line, f"{quoted(name)} has {relation} already; keep one relation")
            relation = _relation(item, earlier)
            continue
        tensors.append(tensor := read_tensor(item, form.line))
        if tensor.name in taken:
            raise LineError(tensor.line, f"{tensor.name} is declared twice; give each tensor its own name")
        taken.add(tensor.name)
    network = Declaration(name, tuple(tensors), form.line, relation == "equal-to")
    for role in ("input", "output"):
        _check_names(network, role, earlier[0] if network.is_copy else network)
    return network


def _relation(form: Form, earlier: Sequence[Declaration]) -> str:
    if not earlier:
        raise LineError(
            form.line, f"{form.operator} must name an earlier network; put it in the second declaration"
        )
    if _one_word(form.operands) != earlier[0].name:
        raise LineError(form.line, f"{form.operator} must name the first network, {quoted(earlier[0].name)}")
    return form.operator


def _check_names(network: Declaration, role: Role, original: Declaration) -> None:
    """ONNX names decide how tensors are matched to a model, so networks that share a model must agree in them."""
    names = [tensor.onnx_name for tensor in network.with_role(role)]
    if not names:
        raise LineError(network.line, f"the network has no {role}; add (declare-{role} NAME TYPE [SHAPE])")
    if any(names) and not all(names):
        raise LineError(network.line, f"only some {role}s have an ONNX name; give one to all or to none")
    if names != [tensor.onnx_name for tensor in original.with_role(role)]:
        raise LineError(
            network.line,
            f"{quoted(network.name)} is equal to {quoted(original.name)}, but has other {role}s; declare the "
            "same ones, in the same order",
        )


def _one_word(items: list[Form | str]) -> str:
    return items[0] if len(items) == 1 and isinstance(items[0], str) else ""
