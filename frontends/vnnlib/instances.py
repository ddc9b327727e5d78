"""Reads the model cell of VNN-COMP's instances.csv, which is a path or a Python list of (network, path) pairs."""

import ast
import re
from collections.abc import Sequence

from frontends.data.messages import listed, quoted
from frontends.errors import InputError
from frontends.vnnlib.reader import declared_networks, open_vnnlib

_LIST = re.compile(r"""\s*\[\s*[(\[]\s*['"]""")
_LONGEST = 1 << 16  # Python's parser needs much more memory than the text that it reads


def is_network_list(cell: str) -> bool:
    return bool(_LIST.match(cell))


def model_path(cell: str) -> str:
    """Return the path in a cell that may name only one model."""
    return model_paths(cell, None)[0]


def model_paths(cell: str, specification: str | None) -> list[str]:
    """Return the one or two paths that a cell names, in the order in which the specification declares its networks."""
    if not is_network_list(cell):
        return [cell]
    try:
        pairs = ast.literal_eval(cell.strip()) if len(cell) <= _LONGEST else None
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        pairs = None
    match pairs:
        case [[str(), str(path)]]:
            return [path]
        case [[str(), str()], [str(), str()]]:
            return _as_declared(pairs, specification)
        case [[str(), str()], [str(), str()], _, *_]:
            raise InputError(
                f"this names {len(pairs)} networks, and at most two are supported; leave such instances out"
            )
    raise InputError(f"cannot read the list {quoted(cell)}; write a path, or [('NAME', 'PATH')]")


def _as_declared(pairs: Sequence[tuple[str, str]], specification: str | None) -> list[str]:
    """The names decide, since models in the wrong order would answer another question."""
    if specification is None:
        raise InputError("this names 2 networks, and only one fits here; put the second in a column 'other'")
    paths = dict(pairs)
    declared = [network.name for network in declared_networks(open_vnnlib(specification))]
    if len(declared) != 2 or set(declared) != set(paths):
        raise InputError(
            f"this names the networks {listed([name for name, _ in pairs])}, but {specification} declares "
            f"{listed(declared) or 'no names'}; use the same names in both"
        )
    return [paths[name] for name in declared]
