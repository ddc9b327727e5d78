"""Turns a workbook, a Parquet file or JSON records into CSV, so that one reader of tables serves for all."""

import csv
import io
import warnings
from collections.abc import Iterable

from frontends.data.documents import is_json, read_document, record_rows
from frontends.data.messages import quoted
from frontends.data.numbers import TextCells
from frontends.data.parquet import is_parquet, parquet_rows
from frontends.data.source import MIB, Source
from frontends.data.workbooks import is_workbook, sheet_rows
from frontends.errors import InputError


def as_text(source: Source, sheet: str | None, limit: int) -> Source:
    """Convert a workbook, Parquet or JSON to CSV of at most `limit` characters. Return other files unchanged."""
    texts, name, part = TextCells(), source.name, ""
    records = read_document(source) if is_json(name) and sheet is None else None
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles, which do not matter here
            if source.content.startswith(b"PK") and is_workbook(io.BytesIO(source.content)):
                title, grid = sheet_rows(source, sheet, texts)
                name, part = name + f":{sheet}" * (sheet is not None), f"sheet {quoted(title)}"
                origin, content = part, _csv(grid, limit)
            elif is_parquet(source.content) and sheet is None:
                origin, content = "Parquet", _csv(parquet_rows(source, texts), limit)
            elif records is not None:
                origin, content = "JSON", _csv(record_rows(records, texts), limit)
            else:
                return source
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # neither library says what it raises for a damaged file
        cause = quoted(" ".join(str(error).split()) or type(error).__name__)
        raise InputError(f"{source.name} is damaged ({cause}); save it again, or export it as CSV") from error
    return Source(name, source.sha256, content, source.stored, origin, part, not part, texts.doubtful)


def _csv(rows: Iterable[list[str]], limit: int) -> bytes:
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="\n")
    for row in rows:
        writer.writerow(row)
        if text.tell() > limit:
            raise InputError(f"as text it is over the limit of {limit // MIB:,} MiB; use a smaller file")
    return text.getvalue().encode()
