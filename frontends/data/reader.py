"""Tells the kinds of data file apart, by content."""

import hashlib
import io
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, Any

from numpy.typing import NDArray

from frontends.data.arrays import Opener, array_dataset, array_examples, memory_examples, whole_array
from frontends.data.dataset import Dataset, Examples, Shape
from frontends.data.features import TableOptions, labels_have_header, table_dataset, table_labels
from frontends.data.images import image_dataset, image_examples
from frontends.data.source import MIB, Source, encoding_named, file_and_member, read_source
from frontends.data.typed import as_text
from frontends.data.workbooks import is_workbook
from frontends.errors import InputError

MAX_BYTES = 1024 * MIB

_NPY, _ZIP = b"\x93NUMPY", (b"PK\x03\x04", b"PK\x05\x06")
_OPEN_DOCUMENT = b"mimetypeapplication/vnd.oasis.opendocument"
_HEAD = 128  # bytes, in which a zipped file names its first member
_OLE = b"\xd0\xcf\x11\xe0"
_UNREAD = {
    (_OLE,): "an old or encrypted Excel workbook; save it as .xlsx without a password, or as CSV",
    (b"\x89HDF", b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"): "an HDF5 or MATLAB file; save the examples as .npy",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which is never loaded; save it as .npy",
    (b"\x89PNG", b"\xff\xd8\xff"): "one image; give the folder that holds it",
    (
        b"[[",
        b"[{",
        b'{"',
        b"[\n",
        b"{\n",
        b"[\r",
        b"{\r",
    ): "JSON; end its name with .json or .jsonl, or export it as CSV",
}


def read_dataset(path: str, shape: Shape, options: TableOptions | None = None) -> Dataset:
    """Examples of the given shape from a table, a .npy file, `FILE.npz[:NAME]` or a folder of images."""
    options = options or TableOptions()
    if os.path.isdir(path):
        _refuse_table_flags(options, path)
        return image_dataset(Path(path), shape)
    file, member = file_and_member(path)
    source = _read(file, member, options.encoding)
    if not _is_array(source, member):
        return table_dataset(source, prod(shape), options)
    dataset = array_dataset(source, shape, member)
    _refuse_table_flags(options, path)
    return dataset


def _opened(file: str) -> IO[bytes]:
    return Path(file).open("rb")


def open_examples(path: str, shape: Shape, options: TableOptions | None = None) -> Examples:
    """The same for reading in batches. Only a table, a gzipped file or a pipe is held in memory."""
    options = options or TableOptions()
    if os.path.isdir(path):
        _refuse_table_flags(options, path)
        return image_examples(Path(path), shape)
    file, member = file_and_member(path)
    opener: Opener
    if (sha256 := _digest_of_array_file(file, member)) is not None:
        opener = partial(_opened, file)
    else:
        source = _read(file, member, options.encoding)
        if not _is_array(source, member):
            return _table_examples(source, shape, options)
        opener, sha256 = partial(io.BytesIO, source.content), source.sha256
    examples = array_examples(file, opener, sha256, shape, member)
    _refuse_table_flags(options, path)
    return examples


def table_source(path: str, encoding: str | None = None, limit: int | None = None) -> Source:
    """A file that must be a table."""
    file, member = file_and_member(path)
    source = _read(file, member, encoding, limit)
    if _is_array(source, member):
        raise InputError(f"{path} is an array or a zipped file, not a table; export it as CSV")
    return source


def _read(file: str, member: str | None, encoding: str | None, limit: int | None = None) -> Source:
    limit = limit or MAX_BYTES
    return as_text(read_source(file, limit, encoding_named(encoding)), member, limit)


def read_labels(path: str, count: int, encoding: str | None = None) -> tuple[NDArray[Any], str]:
    """From an array or a table, for `count` rows of data. With the SHA-256 of the file."""
    file, member = file_and_member(path)
    source = _read(file, member, encoding)
    if _is_array(source, member):
        return whole_array(file, partial(io.BytesIO, source.content), member), source.sha256
    return table_labels(source, TableOptions(header=labels_have_header(source, count))), source.sha256


def _table_examples(source: Source, shape: Shape, options: TableOptions) -> Examples:
    dataset = table_dataset(source, prod(shape), options)
    return replace(
        memory_examples(dataset.rows, source.name, (prod(shape),)),
        notes=dataset.notes,
        sha256=lambda: source.sha256,
        labels=partial(table_labels, source, options) if options.label else None,
        names=dataset.names,
        categories=dataset.categories,
        is_table=True,
        part=dataset.part,
    )


def _digest_of_array_file(file: str, member: str | None) -> str | None:
    """None unless it is a plain file of arrays. Whatever is wrong with another is for `read_source` to say."""
    with suppress(OSError):
        if os.path.isfile(file):
            with Path(file).open("rb") as stored:
                start = stored.read(_HEAD)
                is_npz = start.startswith(_ZIP) and _OPEN_DOCUMENT not in start and not is_workbook(stored)
                if is_npz or (start.startswith(_NPY) and member is None):
                    stored.seek(0)
                    return hashlib.file_digest(stored, "sha256").hexdigest()
    return None


def _is_array(source: Source, member: str | None) -> bool:
    """Else it may be a table. Any other kind of file is refused."""
    if source.origin:
        return False
    file, content = source.name, source.content
    if member is not None and not content.startswith(_ZIP):
        raise InputError(f"{file} is neither a .npz file nor a workbook; leave out ':{member}'")
    if content.startswith(_ZIP) and _OPEN_DOCUMENT in content[:_HEAD]:
        raise InputError(f"{file} is an OpenDocument file; save it as .xlsx or CSV")
    for marks, kind in _UNREAD.items():
        if content.startswith(marks):
            raise InputError(f"{file} is {kind}")
    return content.startswith((_NPY, *_ZIP))


def _refuse_table_flags(options: TableOptions, path: str) -> None:
    """The encoding is let through, since it may be meant for another file, such as the labels or the jobs."""
    encoding_named(options.encoding)
    if flags := replace(options, encoding=None).given():
        raise InputError(f"{flags[0]} applies to tables, and {path} is not one; leave the flag out")
