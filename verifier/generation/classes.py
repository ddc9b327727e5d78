"""Converts the labels of a data set to the answers that a model is expected to give."""

from collections.abc import Sequence

import numpy as np

from frontends.data.features import in_order
from frontends.data.messages import counted, listed, quoted
from frontends.data.numbers import CellError, Notation, read_number
from frontends.errors import InputError
from frontends.ir import Array


def class_numbers(
    labels: Array, count: int, classes: Sequence[object] | None
) -> tuple[Array, list[str] | None]:
    """Return each row's class number, from 0 to `count` - 1, and the class names if the labels are not numbers."""
    if labels.shape[1] > 1:
        hot = quantities(labels, count)
        if not ((hot.sum(axis=1) == 1) & np.isin(hot, (0, 1)).all(axis=1)).all():
            raise InputError("the labels have several columns but are not one-hot; give one class a row")
        return hot.argmax(axis=1), None
    distinct, places = np.unique(labels[:, 0], return_inverse=True)
    texts = list(map(_spelling, distinct.tolist()))
    names = None if classes is None else list(map(_spelling, classes))
    if names is not None and not len(names) == len(set(names)) == count:
        raise InputError(f"--classes must name each of the model's {count:,} classes once, in its order")
    if names is None and all(text.isdecimal() and int(text) < count for text in texts):
        return np.array(list(map(int, texts)))[places], None
    names = in_order(set(texts)) if names is None else names
    if len(names) != count:
        raise InputError(
            f"the labels ({listed(list(map(quoted, names)))}) are not the numbers of the model's {count:,} classes; "
            "name those in the model's order with --classes"
        )
    if unknown := [text for text in texts if text not in names]:
        raise InputError(f"the label {quoted(unknown[0])} is not among --classes; correct one of them")
    return np.array(list(map(names.index, texts)))[places], names


def quantities(labels: Array, count: int) -> Array:
    """Parse labels as the numeric targets of a model with `count` outputs."""
    if labels.shape[1] != count:
        raise InputError(
            f"the labels have {counted(labels.shape[1], 'column')} and the model has {counted(count, 'output')}; "
            "give one for each"
        )
    rows = [list(map(_text, row)) for row in labels.tolist()]
    try:
        mark = Notation.of(enumerate(rows), point_is_usual=True).mark
    except CellError as error:
        raise InputError(f"the label of row {error.line}: {error}") from None
    values = np.array([[read_number(cell, mark) for cell in row] for row in rows], dtype=np.float64)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"the label of row {row} is {quoted(rows[row][column])}, not a number like the others; correct it"
        )
    return values


def _text(label: object) -> str:
    return (label.decode(errors="replace") if isinstance(label, bytes) else str(label)).strip()


def _spelling(label: object) -> str:
    """Return a canonical text for a label, so that 1, 1.0, "1" and true are the same label."""
    text = _text(label)
    value = read_number(text, ".")
    value = read_number(text, ",") if value is None else value
    return str(int(value)) if value is not None and value.is_integer() else text
