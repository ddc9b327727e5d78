"""NumPy's .npy and .npz files. Only plain numbers are read: nothing is ever unpickled."""

import io
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from math import prod
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from frontends.data.dataset import Dataset, Shape, check_size, squeezed
from frontends.data.messages import listed, quoted
from frontends.data.source import Source
from frontends.errors import InputError

_MAX_CHANNELS = 4
_LABELS = {"y", "label", "labels", "target", "targets"}
_DAMAGE = (ValueError, TypeError, SyntaxError, TokenError, EOFError, OSError, RuntimeError, zlib.error)


@dataclass(frozen=True)
class _Header:
    shape: Shape
    dtype: np.dtype[Any]

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biuf"


@dataclass(frozen=True)
class _Layout:
    """View an array as (rows, *example), then put the axes in the order `axes`."""

    example: Shape
    axes: Shape | None = None
    note: str | None = None


def array_dataset(source: Source, shape: Shape, member: str | None) -> Dataset:
    """The examples in a .npy file, or in the array of a .npz file that is `member` or that alone fits."""
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy remarks on files that Python 2 wrote
            if source.content.startswith(npy.MAGIC_PREFIX):
                return _dataset(io.BytesIO(source.content), source.name, source.sha256, shape)
            with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
                member = _choose(archive, source.name, shape, member)
                with archive.open(f"{member}.npy") as file:
                    return _dataset(file, f"{source.name}:{member}", source.sha256, shape)
    except InputError:
        raise
    except (*_DAMAGE, zipfile.BadZipFile) as error:
        raise InputError(f"{source.name} is damaged or cut short ({error}); save it again") from error


def _header(file: IO[bytes]) -> _Header:
    major, _ = npy.read_magic(file)
    shape, _, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(file)
    return _Header(shape, dtype)


def _choose(archive: zipfile.ZipFile, name: str, shape: Shape, member: str | None) -> str:
    headers = {}
    for entry in archive.namelist():
        if entry.endswith(".npy"):
            with archive.open(entry) as file:
                headers[entry.removesuffix(".npy")] = _header(file)
    if not headers:
        raise InputError(
            f"{name} is a workbook or archive without NumPy arrays; export it as CSV, or unpack it"
        )
    if member is None and len(headers) == 1:
        (member,) = headers
    if member in headers:
        return member
    fitting = [
        key
        for key, header in headers.items()
        if header.is_numeric and _layout(header.shape, shape) and _LABELS.isdisjoint(key.lower().split("_"))
    ]
    if member is None and len(fitting) == 1:
        return fitting[0]
    if member is not None:
        cause = f"has no array {quoted(member)}"
    else:
        cause = (
            f"has {'several arrays that fit' if fitting else 'no array that fits'} the model's input {shape}"
        )
    contents = listed([f"{key} {header.shape}" for key, header in headers.items()])
    raise InputError(f"{name} {cause}: it holds {contents}; choose one as {name}:NAME")


def _layout(stored: Shape, model: Shape) -> _Layout | None:
    """How an array holds examples of the model's shape: along its first axis, or just one."""
    wanted = squeezed(model)
    for example in (squeezed(stored[1:]), squeezed(stored)):
        if prod(example) != prod(model):
            continue
        if example == wanted or len(example) == 1:
            return _Layout(example)
        if len(wanted) == 1 and example == squeezed(stored[1:]):
            return _Layout(example, note=f"each {example} example flattened as stored, last axis fastest")
        if len(example) == 3 and example[2] <= _MAX_CHANNELS and (example[2], *example[:2]) == wanted:
            return _Layout(example, (0, 3, 1, 2), "channels moved from the last axis to the model's first")
        if len(example) == 3 and example[0] <= _MAX_CHANNELS and (*example[1:], example[0]) == wanted:
            return _Layout(example, (0, 2, 3, 1), "channels moved from the first axis to the model's last")
    return None


def _dataset(file: IO[bytes], name: str, sha256: str, shape: Shape) -> Dataset:
    header = _header(file)
    if not header.is_numeric:
        kind = (
            "pickled objects, which are never loaded" if header.dtype.hasobject else f"{header.dtype} entries"
        )
        raise InputError(f"{name} holds {kind}; save a plain array of real numbers")
    if 0 in header.shape:
        raise InputError(f"{name} has no rows; save at least one example")
    check_size(prod(header.shape), name)
    layout = _layout(header.shape, shape)
    if layout is None:
        raise InputError(
            f"{name} has shape {header.shape} but the model's input is {shape}; put examples along the first "
            f"axis, each in the model's shape or as {prod(shape):,} values in a row"
        )
    file.seek(0)
    examples = npy.read_array(file, allow_pickle=False).reshape(-1, *layout.example)
    if layout.axes:
        examples = examples.transpose(layout.axes)
    with np.errstate(over="ignore"):
        rows = np.ascontiguousarray(examples, dtype=np.float64).reshape(len(examples), -1)
    _check_finite(rows, name)
    notes = (f"{header.dtype} array of shape {header.shape}", *filter(None, [layout.note]))
    return Dataset(rows, name, sha256, notes)


def _check_finite(rows: NDArray[np.float64], name: str) -> None:
    finite = np.isfinite(rows)
    if not finite.all():
        row, position = divmod(int(finite.argmin()), rows.shape[1])
        raise InputError(
            f"{name}: input {position} of row {row} is {rows[row, position]}; correct it or delete the row"
        )
