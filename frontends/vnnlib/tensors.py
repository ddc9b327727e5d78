"""Reads the declaration of a tensor in a VNN-LIB 2 file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Literal

from frontends.data.messages import quoted
from frontends.vnnlib.syntax import Form, LineError, subscripted

Role = Literal["input", "hidden", "output"]

_ROLES: dict[str, Role] = {"declare-input": "input", "declare-hidden": "hidden", "declare-output": "output"}
_TYPES = ("real", "float16", "float32", "float64")
_NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)


@dataclass(frozen=True)
class Tensor:
    name: str
    role: Role
    dtype: str
    shape: tuple[int, ...]
    onnx_name: str | None
    line: int
    positions: Sequence[int] = ()
    """Where its entries, in row-major order, are in the flat input or output. Empty until the tensor is placed."""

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
        return self.positions[offset]

    def entry(self, offset: int) -> str:
        """Return the name, such as X[0,3], of the entry that has this place in row-major order."""
        indices = []
        for extent in reversed(self.shape):
            offset, index = divmod(offset, extent)
            indices.append(str(index))
        return f"{self.name}[{','.join(reversed(indices))}]" if indices else self.name


def read_tensor(item: Form | str, line: int) -> Tensor:
    line = item.line if isinstance(item, Form) else line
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
