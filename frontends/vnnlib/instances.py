"""Reads the model cell of VNN-COMP's instances.csv, which is a path or a Python list of (network, path) pairs."""

import ast
import re

from frontends.data.messages import quoted
from frontends.errors import InputError

_LIST = re.compile(r"""\s*\[\s*[(\[]\s*['"]""")
_LONGEST = 1 << 16  # Python's parser needs much more memory than the text that it reads


def is_network_list(cell: str) -> bool:
    return bool(_LIST.match(cell))


def model_path(cell: str) -> str:
    """Return the path of the one model that a cell names. Raise InputError for a list of several."""
    if not is_network_list(cell):
        return cell
    try:
        pairs = ast.literal_eval(cell.strip()) if len(cell) <= _LONGEST else None
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        pairs = None
    match pairs:
        case [[str(), str(path)]]:
            return path
        case [[str(), str()], [str(), str()], *_]:
            raise InputError(
                f"this names {len(pairs)} networks, and properties of several networks are not supported; "
                "leave such instances out"
            )
    raise InputError(f"cannot read the list {quoted(cell)}; write a path, or [('NAME', 'PATH')]")
