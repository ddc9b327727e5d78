"""Tells the kinds of data file apart, by content."""

import os
from math import prod
from pathlib import Path

from frontends.data.arrays import array_dataset
from frontends.data.dataset import Dataset, Shape
from frontends.data.features import TableOptions, table_dataset
from frontends.data.images import image_dataset
from frontends.data.source import MIB, read_source
from frontends.errors import InputError

MAX_BYTES = 1024 * MIB

_NPY, _ZIP = b"\x93NUMPY", (b"PK\x03\x04", b"PK\x05\x06")
_UNREAD = {
    (b"PAR1\x15",): "a Parquet file; export it as CSV",
    (b"\xd0\xcf\x11\xe0",): "an Excel workbook; export it as CSV",
    (b"\x89HDF", b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"): "an HDF5 or MATLAB file; save the examples as .npy",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which is never loaded; save it as .npy",
    (b"\x89PNG", b"\xff\xd8\xff"): "one image; give the folder that holds it",
    (b"[[", b"[{", b'{"', b"[\n", b"{\n", b"[\r", b"{\r"): "JSON; export it as CSV",
}


def read_dataset(path: str, shape: Shape, options: TableOptions | None = None) -> Dataset:
    """Examples of the given shape from a table, a .npy file, `FILE.npz[:NAME]` or a folder of images."""
    options = options or TableOptions()
    if os.path.isdir(path):
        _refuse_table_flags(options, path)
        return image_dataset(Path(path), shape)
    file, member = file_and_array(path)
    source = read_source(file, MAX_BYTES)
    if member is not None and not source.content.startswith(_ZIP):
        raise InputError(f"{file} is not a .npz file, so it has no named arrays; leave out ':{member}'")
    if source.content.startswith((_NPY, *_ZIP)):
        dataset = array_dataset(source, shape, member)
        _refuse_table_flags(options, path)
        return dataset
    for marks, kind in _UNREAD.items():
        if source.content.startswith(marks):
            raise InputError(f"{path} is {kind}")
    return table_dataset(source, prod(shape), options)


def file_and_array(path: str) -> tuple[str, str | None]:
    """The two parts of `FILE.npz:NAME`. Any other path names no array."""
    file, colon, member = path.rpartition(":")
    chooses = bool(colon) and not os.path.exists(path) and (os.path.isfile(file) or file.endswith(".npz"))
    return (file, member) if chooses else (path, None)


def _refuse_table_flags(options: TableOptions, path: str) -> None:
    if flags := options.given():
        raise InputError(f"{flags[0]} applies to tables, and {path} is not one; leave the flag out")
