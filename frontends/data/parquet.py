"""Reads a Parquet file as rows of text."""

import json
import re
from collections.abc import Iterator
from itertools import compress, islice
from typing import Any

from frontends.data.dataset import check_size
from frontends.data.numbers import TextCells
from frontends.data.source import MIB, NESTED, Source
from frontends.errors import InputError
from frontends.extras import require, require_modules

MAX_UNPACKED = 1024 * MIB

_BATCH = 256  # rows. Batches are small, since a long text that is stored once is unpacked for every row.
_NO_FRACTION = re.compile(r"\.0+(?=$|[Z+-])")
_UNNAMED = "__index_level_"
_RENAMED = {"A": "Y", "H": "h", "T": "min", "S": "s"}  # frequencies, as pandas wrote them before 2.2


def is_parquet(content: bytes) -> bool:
    return content.startswith(b"PAR1\x15") or (content.startswith(b"PAR1") and content.endswith(b"PAR1"))


def parquet_rows(source: Source, texts: TextCells) -> Iterator[list[str]]:
    """Yield the column names and then the rows, with the columns in the order in which pandas writes CSV."""
    require("parquet")
    import pyarrow as arrow
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(arrow.BufferReader(source.content))
    facts = file.metadata
    check_size(facts.num_rows * facts.num_columns, "it")
    if sum(facts.row_group(each).total_byte_size for each in range(facts.num_row_groups)) > MAX_UNPACKED:
        raise InputError(f"it unpacks to over the limit of {MAX_UNPACKED // MIB:,} MiB; use a smaller file")
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    fields = _fields(file.schema_arrow, index)
    days = {place for place, each in fields.items() if _holds_days(file, each)}
    is_text = ["string" in str(each.type) for each in fields.values()]
    # pandas stores a RangeIndex only as its start, stop and step.
    counted = [each for each in index if isinstance(each, dict) and each["name"] is not None]
    counts = [map(str, range(each["start"], each["stop"], each["step"])) for each in counted]
    names = ["" if each.name.startswith(_UNNAMED) else each.name for each in fields.values()]
    yield [*(str(each["name"]) for each in counted), *names]
    for batch in file.iter_batches(_BATCH, use_threads=False):
        columns = [_texts(batch.column(place), each, is_days=place in days) for place, each in fields.items()]
        for place, column in compress(enumerate(columns), is_text):
            for cell in column:
                texts.note(place, cell)
        yield from map(list, zip(*(islice(each, len(batch)) for each in counts), *columns, strict=True))


def _fields(schema: Any, index: list[Any]) -> dict[int, Any]:
    """Return the schema's fields keyed by position, with pandas' index first. An unnamed integer index is left out."""
    from pyarrow import types

    return {
        place: each
        for place, each in sorted(enumerate(schema), key=lambda pair: pair[1].name not in index)
        if not (each.name.startswith(_UNNAMED) and types.is_integer(each.type) and not _frequency(each))
    }


def _frequency(field: Any) -> str | None:
    """Return the frequency of a pandas period column, such as W-SUN, or None for any other column."""
    # If pandas has not registered its period type with pyarrow, only the metadata names that type.
    facts = field.metadata or {}
    if facts.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(facts[b"ARROW:extension:metadata"])["freq"])
    return getattr(field.type, "freq", None)


def _periods(numbers: list[int | None], frequency: str) -> list[str]:
    """Format periods as pandas writes them to CSV."""
    require_modules("parquet", "its periods need pandas", ["pandas"])
    from pandas import Period

    unit = re.sub("[A-Z]+", lambda name: _RENAMED.get(name[0], name[0]), frequency)
    return ["" if each is None else str(Period(ordinal=each, freq=unit)) for each in numbers]


def _holds_days(file: Any, field: Any) -> bool:
    """Return whether a column holds timestamps without a time zone that are all at midnight."""
    if not str(field.type).startswith("timestamp") or field.type.tz:
        return False
    columns = (batch.column(0) for batch in file.iter_batches(columns=[field.name], use_threads=False))
    return all(each.equals(each.cast("date32", safe=False).cast(field.type)) for each in columns)


def _texts(column: Any, field: Any, *, is_days: bool) -> list[str]:
    """Format a column's cells as text. Durations get a unit, so that they are not mistaken for numbers."""
    kind = str(column.type)
    if frequency := _frequency(field):
        return _periods(getattr(column, "storage", column).to_pylist(), frequency)
    if getattr(column, "storage", column).type.num_fields:
        return [NESTED] * len(column)
    if kind in ("float", "halffloat", "double"):
        return ["" if each != each else str(each) for each in column.to_numpy(zero_copy_only=False)]
    if kind.startswith("duration"):
        counts = column.cast("int64").to_pylist()
        return ["" if each is None else f"{each} {column.type.unit}" for each in counts]
    texts = [each or "" for each in (column.cast("date32") if is_days else column).cast("string").to_pylist()]
    return [_NO_FRACTION.sub("", each) for each in texts] if kind.startswith("timestamp") else texts
