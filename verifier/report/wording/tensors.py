"""Lists a counterexample by the tensors that a VNN-LIB file declares, which tells two networks' values apart."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from math import prod
from typing import Any

from verifier.report.wording import figures
from verifier.report.wording.layout import Table
from verifier.results import Counterexample

Record = Mapping[str, Any]


def positions_of(tensor: Record) -> Sequence[int]:
    """Return where a recorded tensor's entries are in the flat input or output, in row-major order."""
    return tensor.get("positions") or range(tensor["start"], tensor["start"] + prod(tensor["shape"]))


def tensor_table(found: Counterexample, question: Record, most: int | None = None) -> Table | None:
    """List every entry in full, or the first `most` of each tensor rounded. None unless there are two networks."""
    rows, total = [], 0
    written = figures.exact if most is None else lambda value: figures.near(value, 9)
    for tensor in _of_two_networks(question):
        values = found.x if tensor["role"] == "input" else found.y
        rows += [[name, written(values[at])] for name, at in islice(_entries(tensor), most)]
        total += prod(tensor["shape"])
    note = f"the first {most} entries of each tensor; --json has all" * (len(rows) < total)
    return Table((), rows, note=note) if rows else None


def _of_two_networks(question: Record) -> Sequence[Record]:
    """Return the declared tensors if there are two networks. Only a second network's inputs have `positions`."""
    tensors: Sequence[Record] = question.get("specification", {}).get("tensors", ())
    return tensors if any("positions" in tensor for tensor in tensors) else ()


def _entries(tensor: Record) -> Iterator[tuple[str, int]]:
    """Yield each entry's name, such as X[0,3], and its position."""
    for indices, position in zip(product(*map(range, tensor["shape"])), positions_of(tensor), strict=True):
        yield tensor["name"] + f"[{','.join(map(str, indices))}]" * bool(indices), position
