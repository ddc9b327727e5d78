"""Normalises a cell of a jobs file, as a person or a spreadsheet wrote it, to the text that the option takes."""

import os
import re
from decimal import Decimal

from frontends.data.messages import listed, quoted
from frontends.data.numbers import CellError, Notation, is_number
from frontends.data.source import file_and_member
from frontends.errors import InputError
from frontends.vnnlib.instances import model_path
from verifier.api.requests.options import Option
from verifier.batch.columns import MODELS
from verifier.report.wording.figures import exact

_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "x", "1", "1.0"), "true")
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), "false")
_PAIRS = ("LO,HI", "MEAN,STD")
_INDICES = ("fixed", "protected", "linked", "increasing", "decreasing", "favourable")


def is_numeric(option: Option) -> bool:
    return option.kind in (float, int)


def spelt(option: Option, cell: str, notation: Notation, folder: str, *, decimal_commas: bool = False) -> str:
    """Convert a cell to the text that `option` takes on the command line, resolving paths against `folder`."""
    if option.file:
        path = model_path(cell) if option.name in MODELS else cell
        return _path(path, folder, exists=not option.is_written)
    if option.kind is bool:
        if cell.casefold() not in _TRUTH:
            raise InputError(f"{quoted(cell)} is neither yes nor no; write one of those")
        return _TRUTH[cell.casefold()]
    if option.choices:
        return _choice(cell, option.choices)
    if is_numeric(option):
        return _number(cell, notation)
    if option.metavar in _PAIRS or option.name.endswith("_units"):
        return _numbers(cell, notation, decimal_commas, is_pair=option.metavar in _PAIRS)
    if decimal_commas and option.name in ("data_scale", "decision", "memory"):
        return cell.replace(",", ".")
    return re.sub(r"^(\d+)\.0$", r"\1", cell) if option.name in _INDICES else cell  # pandas writes 2 as 2.0


def _path(cell: str, folder: str, *, exists: bool) -> str:
    """Resolve a path, also trying it with .gz added (as VNN-COMP stores files) and with backslashes as slashes."""
    spellings = (cell, cell.replace("\\", "/"))
    paths = [os.path.join(folder, os.path.expanduser(each).removeprefix("./")) for each in spellings]
    candidates = (each for path in paths for each in (path, f"{path}.gz"))
    stored = (each for each in candidates if os.path.exists(file_and_member(each)[0]))
    path = next(stored, paths[0]) if exists else paths[-1]
    return f"./{path}" if path.startswith("-") else path


def _choice(cell: str, choices: tuple[str, ...]) -> str:
    word = re.sub(r"[.,]0+$", "", cell.casefold())  # a column of numbers with blanks comes back as 2.0
    if word not in choices:
        raise InputError(f"{quoted(cell)} is not a choice; write one of {listed(choices)}")
    return word


def _number(cell: str, notation: Notation) -> str:
    if re.fullmatch("[0-9]{1,30}|inf", cell.casefold()):  # a seed may have more digits than a float
        return cell.casefold()
    if cell.endswith("%"):
        return exact(float(Decimal(_number(cell[:-1].rstrip(), notation)) / 100))
    if not is_number(cell) or cell.isalpha():
        raise InputError(f"{quoted(cell)} is not a number; write one, such as 0.01 or 1e-6")
    if ("," if notation.mark == "." else ".") in cell:
        raise InputError(
            f"{quoted(cell)} does not fit the file's decimal mark {notation.mark!r}; write one number, with no "
            "marks between thousands"
        )
    try:
        return exact(notation.values(0, [cell])[0])
    except CellError as error:
        raise InputError(str(error)) from None


def _numbers(cell: str, notation: Notation, decimal_commas: bool, *, is_pair: bool) -> str:
    """Normalise a cell's list of numbers, separated by spaces, semicolons or commas, to a comma-separated one."""
    if cell.isalpha():
        return cell.casefold()
    text = cell.replace("\u2212", "-").strip("[]() ")
    parts = re.split(r",?\s*[;\s]\s*", text)
    if len(parts) > 1:
        used = Notation(",") if decimal_commas and any("," in part for part in parts) else notation
        return ",".join(_number(part, used) if used.mark == "," or "," in part else part for part in parts)
    if decimal_commas and not is_pair and "," in text and "." not in text:
        raise InputError(
            f"the commas in {quoted(cell)} could be decimal ones; put spaces between numbers, or write a "
            "single one with a point"
        )
    return text
