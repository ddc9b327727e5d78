"""Reads the head of a VNN-LIB 2 file: its version, and the tensors that it declares for the network."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Literal

from frontends.data.messages import quoted
from frontends.vnnlib.syntax import Form, LineError, subscripted

Role = Literal["input", "hidden", "output"]

LAYOUT = "a VNN-LIB 2 file has (vnnlib-version <2.0>), then one (declare-network ...), then assertions"

_ROLES: dict[str, Role] = {"declare-input": "input", "declare-hidden": "hidden", "declare-output": "output"}
_TYPES = ("real", "float16", "float32", "float64")
_NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)
_VERSION = re.compile(r"<?(\d{1,9})\.\d{1,9}>?", re.ASCII)


@dataclass(frozen=True)
class Tensor:
    """A declared tensor. Its entries are those of the flat input or output from `start` on, in row-major order."""

    name: str
    role: Role
    dtype: str
    shape: tuple[int, ...]
    onnx_name: str | None
    line: int
    start: int = 0

    @property
    def side(self) -> Literal["X", "Y"]:
        """A hidden tensor counts as an output, since the model is loaded with it as one."""
        return "X" if self.role == "input" else "Y"

    @property
    def size(self) -> int:
        return prod(self.shape)

    def position_of(self, indices: tuple[int, ...]) -> int | None:
        """Return where an entry is in the flat input or output, or None if the tensor has no such entry."""
        if len(indices) != len(self.shape):
            return None
        offset = 0
        for index, extent in zip(indices, self.shape, strict=True):
            if index >= extent:
                return None
            offset = offset * extent + index
        return self.start + offset

    def entry_at(self, position: int) -> str:
        """Return the name that the file has for a position of the flat input or output, such as X[0,3]."""
        offset, indices = position - self.start, []
        for extent in reversed(self.shape):
            offset, index = divmod(offset, extent)
            indices.append(str(index))
        return f"{self.name}[{','.join(reversed(indices))}]" if indices else self.name


def read_head(version: Form, rest: Iterator[Form]) -> tuple[Tensor, ...]:
    """Check the version, and return the tensors of the network that the next form declares, in the file's order."""
    found = _VERSION.fullmatch(_one_word(version.operands))
    # A later minor version only adds to the language, and whatever is unknown is refused where it occurs.
    if not found or int(found[1]) != 2:
        raise LineError(version.line, "cannot read this version; write <2.0>, or for VNN-LIB 1 no version")
    network = next(rest, version)
    if network.operator != "declare-network" or not _one_word(network.operands[:1]):
        raise LineError(network.line, f"expected (declare-network NAME ...); {LAYOUT}")
    tensors: dict[str, Tensor] = {}
    for item in network.operands[1:]:
        tensor = _tensor(item, network.line)
        if tensors.setdefault(tensor.name, tensor) is not tensor:
            raise LineError(tensor.line, f"{tensor.name} is declared twice; give each tensor its own name")
    for role in ("input", "output"):
        named = {tensor.onnx_name is not None for tensor in tensors.values() if tensor.role == role}
        if not named:
            raise LineError(
                network.line, f"the network has no {role}; add (declare-{role} NAME TYPE [SHAPE])"
            )
        if len(named) > 1:
            raise LineError(network.line, f"only some {role}s have an ONNX name; give one to all or to none")
    return tuple(tensors.values())


def several_networks(line: int) -> LineError:
    return LineError(line, "properties of several networks are not supported; declare one network")


def _one_word(items: list[Form | str]) -> str:
    return items[0] if len(items) == 1 and isinstance(items[0], str) else ""


def _tensor(item: Form | str, line: int) -> Tensor:
    if isinstance(item, Form):
        line = item.line
        if item.operator in ("equal-to", "isomorphic-to"):
            raise several_networks(line)
    if isinstance(item, str) or item.operator not in _ROLES:
        raise LineError(line, "expected (declare-input ...), (declare-hidden ...) or (declare-output ...)")
    role = _ROLES[item.operator]
    match item.operands:
        case [str(name), str(kind)] if role != "hidden":
            onnx_name = None
        case [str(name), str(kind), str(text)] if len(text) > 2 and text[0] == text[-1] == '"':
            onnx_name = text[1:-1]
        case _:
            last = ' "ONNX NAME"' * (role == "hidden")
            raise LineError(line, f"expected ({item.operator} NAME TYPE [SHAPE]{last})")
    if not _NAME.fullmatch(name):
        raise LineError(line, f"{quoted(name)} is no name; use a letter, then letters, digits or _")
    dtype, shape = subscripted(kind, line)
    if dtype.lower() not in _TYPES:
        raise LineError(line, f"{name} has the type {quoted(dtype)}; only {', '.join(_TYPES)} are supported")
    if shape is None or 0 in shape:
        raise LineError(line, f"{name} needs a shape of positive sizes, such as [1, 5], or [] for a scalar")
    return Tensor(name, role, dtype.lower(), shape, onnx_name, line)
