"""Opens the data files that the [subject] table of a suite names."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from frontends.data.bare_na import NA
from frontends.data.cell_kinds import Hint
from frontends.data.frames import Column, Frame, column_names, read_frame
from frontends.data.messages import listed, quoted
from frontends.data.reader import table_source
from frontends.data.selection import loosely
from frontends.data.source import Source
from frontends.data.table import Table, read_table
from frontends.errors import InputError
from verifier.testing.blackbox.columns import positions
from verifier.testing.blackbox.parameters import Parameter
from verifier.testing.blackbox.subject import DataFile

ENCODING = Parameter("encoding", "text", 'That of the data files, such as "cp1252". By default it is UTF-8.')
KEYS = (
    Parameter("data", "file", "The table that the model was trained on.", required=True),
    Parameter("test_data", "file", "A table with the same columns that it was not trained on."),
    Parameter("header", "boolean", "Whether the first row is names. By default it is detected."),
    Parameter("names", "columns", "Names for all the columns, in order."),
    ENCODING,
)


def names_of(settings: Mapping[str, Any]) -> list[str]:
    """Return the column names in the `names` setting, which is a list or one comma-separated string."""
    written = list(map(str, settings["names"] or ()))
    return [name.strip() for name in (written[0].split(",") if len(written) == 1 else written)]


def open_table(settings: Mapping[str, Any]) -> Table:
    source = table_source(settings["data"], settings.get("encoding"))
    return read_table(source, header=settings["header"], names=names_of(settings))


def whole_frame(table: Table, hints: Mapping[str, Hint] | None = None) -> Frame:
    """Read every column of a table. Without `hints`, each column's type is inferred from its cells."""
    hints = dict.fromkeys(column_names(table), "any") if hints is None else hints
    return read_frame(table, named(table, range(table.width)), hints)


def places_of(mentioned: Sequence[Any], names: Sequence[str]) -> list[int]:
    """Return the sorted indices of the columns mentioned. Unknown names are skipped here, and reported where used."""
    found: set[int] = set()
    for choices in mentioned:
        with suppress(InputError):
            found.update(positions("", choices, names))
    return sorted(found)


def named(table: Table, places: Sequence[int]) -> dict[str, int]:
    names = column_names(table)
    wanted = {names[place]: place for place in places}
    if len(wanted) < len(places):
        twice = next(names[at] for at in places if wanted[names[at]] != at or places.count(at) > 1)
        raise InputError(
            f"{table.source.name} would give the column {quoted(twice)} twice; rename one, or ignore it by its index"
        )
    return wanted


def read_alike(
    settings: Mapping[str, Any], like: Table, frame: Frame, free: Mapping[str, Hint] | None = None
) -> tuple[Frame, DataFile]:
    """Read the test data with the columns and types of the training `frame`. `free` overrides a column's type."""
    table, places = _matched(table_source(settings["test_data"], settings["encoding"]), like, frame.names)
    kinds: dict[str, Any] = {column.name: column.kind for column in frame.columns} | dict(free or {})
    other = read_frame(table, dict(zip(frame.names, places, strict=True)), kinds)
    other = Frame(tuple(map(_with_gaps_alike, other.columns, frame.columns)))
    return other, DataFile("test_data", table.source.name, table.source.sha256, len(other))


def _with_gaps_alike(column: Column, like: Column) -> Column:
    """Turn the string "NA" in a test column into a missing value, to match the training column `like`."""
    # A short test file may have too few cells to infer what NA means.
    if NA not in column.values or NA in like.values or None not in like.values:
        return column
    return column.with_values([None if value == NA else value for value in column.values])


def _matched(source: Source, like: Table, wanted: Sequence[str]) -> tuple[Table, list[int]]:
    """Read the test table, and return it with the indices of the `wanted` columns.

    Columns are matched by name. Position is used if the file has no header, or the same one as training table `like`.
    """
    places = [column_names(like).index(name) for name in wanted]
    headed = None
    with suppress(InputError):
        headed = read_table(source, header=True)
    if headed is not None and like.header_line and headed.names == read_table(like.source, header=True).names:
        return headed, places
    written = [loosely(name) for name in column_names(headed)] if headed else []
    lacking = [name for name in wanted if written.count(loosely(name)) != 1]
    if headed is not None and not lacking:
        return headed, [written.index(loosely(name)) for name in wanted]
    if len(lacking) == len(wanted):
        table = read_table(source, header=None if like.header_line else False)
        if table.names is None and table.width == like.width:
            return table, places
    raise InputError(
        f"{source.name} lacks {listed(list(map(quoted, lacking)))} of {like.source.name}; give it the same columns"
    )
