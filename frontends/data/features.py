"""Selects and encodes the columns of a table as a model's inputs."""

from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, islice
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from frontends.data.arrays import memory_examples
from frontends.data.cell_kinds import Hint
from frontends.data.dataset import Examples, check_size
from frontends.data.delimiter import DELIMITERS
from frontends.data.dialect import Record
from frontends.data.frames import Column, read_frame
from frontends.data.messages import counted, listed, quoted
from frontends.data.model_columns import ModelColumns, codes_in
from frontends.data.numbers import CellError, Notation, is_missing, is_number, read_number
from frontends.data.selection import select
from frontends.data.source import DATA_FRAME, Source
from frontends.data.summary_rows import data_rows
from frontends.data.table import Table, read_table
from frontends.errors import InputError

_Input = tuple[int, str | None]
"""A model input: its column's index, and the category that it indicates if the column is one-hot encoded."""

_LONGEST_LABEL = 200


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """The flags of every command that reads a table. Columns are chosen as in `selection.select`."""

    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    label: Sequence[str] = ()
    categorical: Sequence[str] = ()
    names: Sequence[str] = ()
    header: bool | None = None
    encoding: str | None = None
    model: ModelColumns = field(default_factory=ModelColumns)

    def given(self) -> list[str]:
        """Return the command-line flags of the options that are set."""
        flags = [f"--{name}" for name, value in vars(self).items() if value and name != "model"]
        return [*flags, "--no-header"] if self.header is False else flags


def table_examples(source: Source, size: int, options: TableOptions) -> Examples:
    """Read a table as examples of `size` inputs. A categorical column expands in place to one-hot inputs."""
    if source.not_numbers and not any(vars(options.model).values()):
        raise InputError(source.not_numbers)
    table = read_table(source, header=options.header, names=options.names)
    if next(table.rows(), None) is None:
        raise InputError(f"{source.name} has a header but no rows; add data, or use --no-header")
    used, categorical = _roles(table, options)
    classes = _classes(table, categorical, "text", "category") if categorical else {}
    categories = {column: in_order(set(each.present)) for column, each in classes.items()}
    inputs: list[_Input] = []
    coded, fills = {}, {}
    for column in used:
        if (place := len(inputs)) in options.model.categories:
            coded[column] = options.model.categories[place]
            categories.pop(column, None)
        elif place in options.model.fills and column not in categories:
            fills[column] = options.model.fills[place]
        inputs += [(column, value) for value in categories.get(column, [None])]
    if len(inputs) != size:
        raise _misfit(table, used, categories, len(inputs), size)
    numeric = [column for column in used if column not in categories and column not in coded]
    try:
        notation = table.notation(_cells(table, numeric))
        numbers, filled = _numbers(table, numeric, notation, fills, size)
    except CellError as error:
        fault = str(error)
        if source.origin == DATA_FRAME and fault.startswith(quoted("")):
            fault = "the value is missing; fill it in, drop the row or name the column in `ignore=`"
        raise InputError(f"{table.cell(error.line, numeric[error.position])}: {fault}") from None
    rows = _matrix(inputs, numbers, classes, codes_in(table, coded))
    names = [_name(table, column) + ("" if value is None else f"={value}") for column, value in inputs]
    columns = "" if used == list(range(table.width)) else f"columns {_runs(used)}"
    one_hot = (tuple(i for i, (at, _) in enumerate(inputs) if at == c) for c in used if c in categories)
    return replace(
        memory_examples(rows, source.name, (size,)),
        notes=_notes(table, notation, names, used)
        + (f"{counted(filled, 'missing value')} filled in, as the model's imputer does",) * bool(filled),
        sha256=lambda: source.sha256,
        labels=partial(table_labels, source, options) if options.label else None,
        table=rows,
        names=tuple(names) if table.names else None,
        categories=tuple(one_hot),
        part=", ".join(filter(None, [source.part, columns])),
    )


def _runs(columns: list[int]) -> str:
    """Format column indices as --columns takes them, such as 0-3,5."""
    groups = groupby(enumerate(columns), lambda each: each[1] - each[0])
    runs = ([column for _, column in group] for _, group in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def table_labels(source: Source, options: TableOptions) -> NDArray[np.str_]:
    """Read the columns `options.label` as a (rows, columns) array. By default, read all columns except row numbers."""
    table = read_table(source, header=options.header, names=options.names)
    places = select("--label", options.label, table.names, table.width)
    places = places or [place for place in range(table.width) if place not in table.index_columns]
    columns = _classes(table, places, "codes", "label").values()
    if long := [value for column in columns for value in column.present if len(value) > _LONGEST_LABEL]:
        raise InputError(f"{source.name}: the label {quoted(long[0])} is far too long; correct it")
    return np.array([column.cells() for column in columns], dtype=str).T


def _classes(table: Table, places: list[int], hint: Hint, noun: str) -> dict[int, Column]:
    """Read columns of class names as text, normalising Unicode and spacing so that look-alike names are equal."""
    wanted, found = {_name(table, place): place for place in places}, {}
    wanted = wanted if len(wanted) == len(places) else {str(place): place for place in places}
    frame = read_frame(table, wanted, dict.fromkeys(wanted, hint))
    for place, column in zip(places, frame.columns, strict=True):
        if column.values[0] is None:
            line, _ = next(islice(table.rows(), int(column.codes.argmin()), None))
            raise InputError(
                f"{table.cell(line, place)}: the {noun} is missing; fill it in or delete the row"
            )
        spelt = [" ".join(normalize("NFC", str(value)).split()) for value in column.values]
        found[place] = Column.of(column.name, "text", spelt).take(column.codes)
    return found


def labels_have_header(source: Source, count: int) -> bool:
    """Return whether a labels file has a header: it has `count` + 1 rows, and the first does not look like a label."""
    if source.has_names:
        return True
    rows = read_table(source, header=False).rows()
    if (first := next(rows, None)) is None:
        return False
    recurs = [cells == first.cells for _, cells in rows]
    if len(recurs) != count:
        return False
    if any(recurs) or all(map(is_number, first.cells)):
        raise InputError(
            f"{source.name} has {count + 1:,} labels for {counted(count, 'row')}; give one for each, and if line "
            f"{first.line} ({quoted(first.cells[0])}) is a header, delete it"
        )
    return True


def _roles(table: Table, options: TableOptions) -> tuple[list[int], list[int]]:
    """Return the indices of the model's input columns, in input order, and the indices of the categorical ones."""
    chosen, ignored, labels, categorical = (
        select(f"--{flag}", getattr(options, flag), table.names, table.width)
        for flag in ("columns", "ignore", "label", "categorical")
    )
    withheld = {*ignored, *labels}
    for column, times in Counter(chosen).items():
        if column in withheld or times > 1:
            clash = "twice" if times > 1 else "although --label or --ignore withholds it"
            raise InputError(f"--columns lists {table.column(column)} {clash}; name it once")
    withheld.update(table.index_columns)
    by_name = None if chosen else options.model.order(table.names, table.source.name)
    if clashes := withheld.difference(table.index_columns).intersection(by_name or ()):
        raise InputError(f"the model takes {table.column(min(clashes))}, which --label or --ignore withholds")
    used = chosen or by_name or [column for column in range(table.width) if column not in withheld]
    if idle := set(categorical) - set(used):
        raise InputError(
            f"--categorical: {table.column(min(idle))} is not an input; leave it out of the flag"
        )
    return used, sorted(set(categorical))


def _cells(table: Table, columns: list[int]) -> Iterator[Record]:
    return (Record(line, [cells[column] for column in columns]) for line, cells in table.rows())


def in_order(values: set[str]) -> list[str]:
    """Sort categories as scikit-learn does: numerically if all are numbers, and otherwise by code point."""
    for mark in ".,":
        if all(read_number(value, mark) is not None for value in values):
            return sorted(values, key=lambda value: (read_number(value, mark), value))
    return sorted(values)


def _numbers(
    table: Table, columns: list[int], notation: Notation, fills: Mapping[int, float], size: int
) -> tuple[NDArray[np.float64], int]:
    """Parse columns of numbers. Also count the missing values, which only the columns in `fills` may have."""
    values, filled = array("d"), 0
    fillable = [(place, fills[column]) for place, column in enumerate(columns) if column in fills]
    for count, (line, cells) in enumerate(data_rows(table), start=1):
        row = [cells[column] for column in columns]
        gaps = [(place, value) for place, value in fillable if is_missing(row[place])]
        for place, _ in gaps:
            row[place] = "0"
        parsed = notation.values(line, row)
        for place, value in gaps:
            parsed[place] = value
        values.fromlist(parsed)
        filled += len(gaps)
        check_size(count * size, table.source.name)
    return np.frombuffer(values).reshape(count, len(columns)), filled


def _matrix(
    inputs: list[_Input],
    numbers: NDArray[np.float64],
    classes: Mapping[int, Column],
    codes: Mapping[int, NDArray[np.float64]],
) -> NDArray[np.float64]:
    if numbers.shape[1] == len(inputs):
        return numbers
    plain = iter(numbers.T)

    def column(at: int, value: str | None) -> NDArray[Any]:
        if value is not None:
            return np.asarray(classes[at].codes == classes[at].values.index(value))
        return codes[at] if at in codes else next(plain)

    return np.stack([column(*each) for each in inputs], axis=1, dtype=np.float64)


def _name(table: Table, column: int) -> str:
    return (table.names and table.names[column]) or f"column {column}"


def _misfit(
    table: Table, used: list[int], categories: dict[int, list[str]], found: int, size: int
) -> InputError:
    first = next(table.rows())
    parts = [
        _name(table, column) + (f" [{listed(categories[column], 6)}]" if column in categories else "")
        for column in used
    ]
    text = [c for c in used if c not in categories and not is_number(first.cells[c])]
    if many := [column for column, values in categories.items() if len(values) > size]:
        remedy = f"{table.column(many[0])} has too many categories to be --categorical"
    elif found > size:
        remedy = "choose with --columns, or leave some out with --label or --ignore"
    elif text:
        remedy = f"if {table.column(text[0])} is one-hot in the model, name it in --categorical"
    elif categories:
        remedy = "every category that the model knows must occur in the file"
    else:
        remedy = "use the data that the model was made for"
    return InputError(
        f"{table.source.name} gives {counted(found, 'input')} ({listed(parts)}) but the model has {size:,}; "
        + remedy
    )


def _notes(table: Table, notation: Notation, names: list[str], used: list[int]) -> tuple[str, ...]:
    form = [table.source.origin or f"split at {DELIMITERS[table.delimiter]}"] if table.delimiter else []
    form.append(f"names on line {table.header_line}" if table.header_line else "no header")
    if table.title:
        form.append(f"{counted(len(table.title), 'title line')} skipped")
    if notation.mark == ",":
        form.append("decimal commas")
    mapping = [f"{position} = {name}" for position, name in enumerate(names)]
    # Every input is shown, unless there are so many that they are surely pixels.
    notes = [", ".join(form), f"inputs: {', '.join(mapping) if len(mapping) <= 128 else listed(mapping)}"]
    if unused := sorted(set(range(table.width)) - set(used)):
        notes.append("left out: " + listed([_name(table, column) for column in unused], 16))
    return tuple(notes)
