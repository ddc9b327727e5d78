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
    """Any other file stays as it is. `limit` is for the characters of the CSV."""
    texts, name, part, records = TextCells(), source.name, "", None
    if is_json(name) and sheet is None:
        records = read_document(source)
    try:
        if source.content.startswith(b"PK") and is_workbook(io.BytesIO(source.content)):
            title, rows = sheet_rows(source, sheet, texts)
            name, origin = name + f":{sheet}" * (sheet is not None), (part := f"sheet {quoted(title)}")
        elif is_parquet(source.content) and sheet is None:
            origin, rows = "Parquet", parquet_rows(source, texts)
        elif records is not None:
            origin, rows = "JSON", record_rows(records, texts)
        else:
            return source
        content = _csv(rows, limit)
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # neither library says what it raises for a damaged file
        cause = quoted(" ".join(str(error).split()) or type(error).__name__)
        raise InputError(f"{source.name} is damaged ({cause}); save it again, or export it as CSV") from error
    return Source(name, source.sha256, content, source.stored, origin, part, not part, texts.doubtful)


def _csv(rows: Iterable[list[str]], limit: int) -> bytes:
    """A sheet leaves out the empty cells at the end of a row, so they are put back."""
    lines, size, buffer = [], 0, io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL, lineterminator="")
    too_large = InputError(f"as text it is over the limit of {limit // MIB:,} MiB; use a smaller file")
    with warnings.catch_warnings(action="ignore"):
        for row in rows:
            while row and not row[-1]:
                row.pop()
            buffer.seek(0)
            buffer.truncate()
            size += writer.writerow(row) + 1
            if size > limit:
                raise too_large
            lines.append((buffer.getvalue(), len(row)))
    width = max((cells for _, cells in lines), default=0)
    if size + sum(width - cells for _, cells in lines if cells) > limit:
        raise too_large
    return "".join(f"{line}{',' * (width - cells) if cells else ''}\n" for line, cells in lines).encode()
