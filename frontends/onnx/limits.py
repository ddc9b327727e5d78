"""The size limits on tensors, and the error for an operator that the IR cannot express."""

from collections.abc import Sequence
from math import prod

from frontends.errors import InputError

MAX_ENTRIES = 1 << 24
"""The most entries that an input or a computed tensor may have, for one example."""

MAX_TABLE = 1 << 26
"""The most entries that a pool, a stacked matrix product or one channel of a convolution unfolds into."""

MOST_STEPS = 1024
"""The longest sequence or loop that is written out. Each time step of an LSTM adds about a dozen nodes to the IR."""


class UnsupportedError(Exception):
    """The IR cannot express this use of an operator. The message is the reason, shown as "Operator (reason)"."""


def check_size(shape: Sequence[int], what: str = "a tensor") -> None:
    """Refuse a tensor of more than `MAX_ENTRIES` entries. Call this before allocating it."""
    if prod(int(extent) for extent in shape) > MAX_ENTRIES:
        raise InputError(
            f"{what} of shape {[int(extent) for extent in shape]} is over the limit of {MAX_ENTRIES:,} "
            "entries; export the model with smaller tensors"
        )


def check_table(entries: int) -> None:
    if entries > MAX_TABLE:
        raise UnsupportedError(f"it reads more than {MAX_TABLE:,} places")
