"""The variables that a file has declared: the scalars of VNN-LIB 1, or the entries of the tensors of VNN-LIB 2."""

import re
from collections.abc import Sequence
from typing import Literal

from frontends.data.messages import quoted
from frontends.errors import InputError
from frontends.vnnlib.formula import Variable
from frontends.vnnlib.networks import LAYOUT
from frontends.vnnlib.syntax import Form, LineError, subscripted
from frontends.vnnlib.tensors import Tensor

_SCALAR = re.compile(r"([XY])_(0|[1-9]\d{0,8})", re.ASCII)


class Scalars:
    """X_0, X_1, ... and Y_0, Y_1, ..., in any letter case, which the file may declare between its assertions."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._declared: dict[str, Variable] = {}

    def declare(self, form: Form) -> None:
        match form.operator, form.operands:
            case ("declare-const", [str(name), str(sort)]) | (
                "declare-fun",
                [str(name), Form([]), str(sort)],
            ):
                if not (found := _SCALAR.fullmatch(name.upper())):
                    raise LineError(
                        form.line,
                        f"unknown name {quoted(name)}; call inputs X_0, X_1, ... and outputs Y_0, ...",
                    )
                if sort.lower() != "real":
                    raise LineError(form.line, f"{name} is declared as {quoted(sort)}; declare it as Real")
                self._declared[name.upper()] = Variable("X" if found[1] == "X" else "Y", int(found[2]))
            case (("vnnlib-version" | "declare-network"), _):
                raise LineError(form.line, f"the file does not begin with its version; {LAYOUT}")
            case _:
                raise LineError(form.line, "expected (declare-const NAME Real) or (assert (FORMULA))")

    def variable(self, token: str, line: int) -> Variable | None:
        return self._declared.get(token.upper())

    def size(self, side: Literal["X", "Y"]) -> int:
        count = sum(variable.side == side for variable in self._declared.values())
        for position in range(count):
            if f"{side}_{position}" not in self._declared:
                raise InputError(
                    f"{self._file} does not declare {side}_{position}; number from 0, without gaps"
                )
        return count


class Entries:
    """The entries of tensors, such as X[0,3]. Letter case matters, and a scalar tensor takes no indices."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._tensors = {tensor.name: tensor for tensor in tensors}

    def declare(self, form: Form) -> None:
        raise LineError(form.line, f"expected (assert (FORMULA)); {LAYOUT}")

    def variable(self, token: str, line: int) -> Variable | None:
        name, indices = subscripted(token, line)
        if (tensor := self._tensors.get(name)) is None:
            return None
        if (position := tensor.position_of(indices or ())) is None:
            first, last = tensor.entry(0), tensor.entry(tensor.size - 1)
            entries = first if first == last else f"{first} to {last}"
            raise LineError(
                line, f"{quoted(token)} is no entry of a tensor of shape {list(tensor.shape)}; use {entries}"
            )
        return Variable(tensor.side, position)


Names = Scalars | Entries
