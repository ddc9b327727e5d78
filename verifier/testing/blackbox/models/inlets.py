"""Maps the cells of a table's row to the input tensors of a model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from frontends.data.messages import counted, listed
from frontends.errors import InputError
from verifier.testing.blackbox.subject import Layout, Sample

Cells = Callable[[Sequence[Sample]], list[Any]]
"""A function that returns one input tensor's values for a batch, flattened row by row."""


class Inlet(NamedTuple):
    name: str
    size: int | None
    """The number of values for one sample, or None if the model does not declare it."""
    takes_text: bool


def are_columns(inlets: Sequence[Inlet], layout: Layout) -> bool:
    names = set(map(_bare, layout.kinds))
    return all(_bare(inlet.name) in names and inlet.size == 1 for inlet in inlets)


def cells_for(inlets: Sequence[Inlet], layout: Layout) -> list[Cells]:
    """Return, for each model input, a function that extracts its values from a batch of table rows.

    Inputs are matched to columns by name. Failing that, a sole input gets all columns, one-hot encoded if necessary.
    """
    names = list(layout.kinds)
    if are_columns(inlets, layout):
        places = {_bare(name): place for place, name in enumerate(names)}
        found = (names.index(it.name) if it.name in names else places[_bare(it.name)] for it in inlets)
        return list(map(_column, found))
    if len(inlets) != 1:
        inputs = listed([inlet.name for inlet in inlets])
        raise InputError(
            f"the model's inputs ({inputs}) are not named like the columns ({listed(names)}); rename them with names"
        )
    (inlet,) = inlets
    if inlet.size in (None, len(names)) and (inlet.takes_text or "text" not in layout.kinds.values()):
        return [lambda batch: [cell for row in batch for cell in row]]
    categories: Mapping[str, Sequence[Any]] = getattr(layout, "categories", {})
    spread = [(place, value) for place, name in enumerate(names) for value in categories.get(name, [...])]
    if inlet.size not in (None, len(spread)) or any(
        layout.kinds[name] == "text" for name in set(names) - set(categories)
    ):
        raise InputError(
            f"the data gives {counted(len(names), 'column')} ({listed(names)}), or {len(spread):,} inputs with one-hot "
            f"categories, but the model has {inlet.size}; correct label, ignore, columns or categorical"
        )
    return [
        lambda batch: [row[at] if value is ... else row[at] == value for row in batch for at, value in spread]
    ]


def _column(place: int) -> Cells:
    return lambda batch: [row[place] for row in batch]


def _bare(name: str) -> str:
    """Reduce a name to lower-case letters and digits, since exporters replace other characters."""
    return "".join(filter(str.isalnum, name.casefold()))
