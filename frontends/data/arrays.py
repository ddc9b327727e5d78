"""Reads NumPy's .npy and .npz files. Only plain arrays are read, and nothing is ever unpickled."""

import hashlib
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from frontends.data.dataset import Examples, Form, Shape, check_size, squeezed
from frontends.data.messages import listed, quoted
from frontends.errors import InputError

_MAX_CHANNELS = 4
_LABELS = {"y", "label", "labels", "target", "targets"}
_DAMAGE = (ValueError, TypeError, SyntaxError, TokenError, EOFError, OSError, RuntimeError, zlib.error)

Opener = Callable[[], IO[bytes]]
"""A function that opens a file anew, positioned at its first byte."""


@dataclass(frozen=True)
class _Header:
    shape: Shape
    dtype: np.dtype[Any]
    by_columns: bool = False

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biuf"


def array_examples(
    name: str, opener: Opener, sha256: Callable[[], str], shape: Shape, member: str | None
) -> Examples:
    """Open a .npy file, or the array `member` of a .npz file (by default the only array that fits `shape`)."""
    headers = _headers(name, opener)
    chosen = None if headers is None else _choose(headers, name, shape, member)
    with _array_file(name, opener, chosen) as file:
        header = _header(file)
    source = name if chosen is None else f"{name}:{chosen}"
    count, form, notes = _form(header, source, shape)

    def read(size: int) -> Iterator[NDArray[Any]]:
        with _array_file(name, opener, chosen) as file:
            if header.by_columns:  # in Fortran order, no row is complete before the file ends
                check_size(prod(header.shape), source)
                yield from _slices(form.flat(npy.read_array(file, allow_pickle=False)), size)
                return
            _header(file)
            for start in range(0, count, size):
                wanted = min(size, count - start) * prod(shape)
                content = file.read(wanted * header.dtype.itemsize)
                yield form.flat(np.frombuffer(content, header.dtype, wanted))

    labels = [key for key, each in (headers or {}).items() if _is_labels(key) and each.shape[:1] == (count,)]
    own = partial(whole_array, name, opener, labels[0]) if len(labels) == 1 else None
    part = f"array {chosen}" if len(headers or ()) > 1 else ""
    return Examples(source, count, form, notes, read, sha256, own, part=part)


def example_shapes(name: str, opener: Opener, member: str | None) -> list[Shape]:
    """Return the shape of one example in each array that may hold the examples, without reading its numbers."""
    if (headers := _headers(name, opener)) is None:
        with _array_file(name, opener, None) as file:
            return [_header(file).shape[1:]]
    chosen = (key for key in headers if key == member or (member is None and not _is_labels(key)))
    return [headers[key].shape[1:] for key in chosen if headers[key].is_numeric]


def memory_examples(values: Any, name: str, shape: Shape) -> Examples:
    """Wrap the caller's array, which may be memory-mapped, as examples of the given shape."""
    try:
        array = np.asarray(values)
        array = array.astype(np.float64) if array.dtype.hasobject else array
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} is not an array of numbers; give numeric rows of equal length") from None
    count, form, notes = _form(_Header(array.shape, array.dtype), name, shape)
    stored = array.reshape(count, *form.shape)
    examples = Examples(name, count, form, notes, lambda size: map(form.flat, _slices(stored, size)), str)

    def sha256() -> str:
        digest = hashlib.sha256()
        for batch in examples.batches(1 + 2**20 // prod(shape)):
            digest.update(batch.tobytes())
        return digest.hexdigest()

    return replace(examples, sha256=sha256)


def whole_array(name: str, opener: Opener, member: str | None) -> NDArray[Any]:
    """Read labels from a .npy or .npz file. `member` defaults to the sole array, or one with a name such as "y"."""
    if (headers := _headers(name, opener)) is not None and member not in headers:
        named = [key for key in headers if member is None and (len(headers) == 1 or _is_labels(key))]
        if len(named) != 1:
            raise InputError(f"{name} holds {listed(list(headers))}; choose the labels as {name}:NAME")
        (member,) = named
    with _array_file(name, opener, member) as file:
        header = _header(file)
        if header.dtype.kind not in "biufUS":
            raise InputError(f"{name} holds {header.dtype} labels; save them as plain numbers or strings")
        check_size(prod(header.shape) * -(-header.dtype.itemsize // 8), name)
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _slices(array: NDArray[Any], size: int) -> Iterator[NDArray[Any]]:
    return (array[start : start + size] for start in range(0, len(array), size))


@contextmanager
def _damage_refused(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is damaged or cut short ({error}); save it again") from error


@contextmanager
def _array_file(name: str, opener: Opener, member: str | None) -> Iterator[IO[bytes]]:
    with _damage_refused(name), opener() as file:
        if member is None:
            yield file
        else:
            with zipfile.ZipFile(file) as archive, archive.open(f"{member}.npy") as inner:
                yield inner


def _header(file: IO[bytes]) -> _Header:
    major, _ = npy.read_magic(file)
    read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):  # NumPy warns about files that Python 2 wrote
        shape, by_columns, dtype = read(file)
    return _Header(shape, dtype, by_columns)


def _headers(name: str, opener: Opener) -> dict[str, _Header] | None:
    """Return the header of each array in a .npz file by name, or None for a .npy file."""
    headers = {}
    with _damage_refused(name), opener() as file:
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            return None
        with zipfile.ZipFile(file) as archive:
            for entry in (entry for entry in archive.namelist() if entry.endswith(".npy")):
                with archive.open(entry) as inner:
                    headers[entry.removesuffix(".npy")] = _header(inner)
    if not headers:
        raise InputError(
            f"{name} is an archive without NumPy arrays; unpack it, or save a spreadsheet as .xlsx or CSV"
        )
    return headers


def _is_labels(key: str) -> bool:
    return not _LABELS.isdisjoint(key.lower().split("_"))


def _choose(headers: dict[str, _Header], name: str, shape: Shape, member: str | None) -> str:
    if member is None and len(headers) == 1:
        (member,) = headers
    if member in headers:
        return member
    fitting = [
        key
        for key, header in headers.items()
        if header.is_numeric and _layout(header.shape, shape) and not _is_labels(key)
    ]
    if member is None and len(fitting) == 1:
        return fitting[0]
    fit = "several arrays that fit" if fitting else "no array that fits"
    cause = f"has {fit} the model's input {shape}" if member is None else f"has no array {quoted(member)}"
    contents = listed([f"{key} {header.shape}" for key, header in headers.items()])
    raise InputError(f"{name} {cause}: it holds {contents}; choose one as {name}:NAME")


def _layout(stored: Shape, model: Shape) -> tuple[Shape, Shape | None, str] | None:
    """Return how to fit an array of shape `stored` to the `model` input shape, or None if it does not fit.

    The result is the shape of one example, the transposition to apply to a batch, and a note for the user.
    """
    wanted = squeezed(model)
    for example in (squeezed(stored[1:]), squeezed(stored)):
        if prod(example) != prod(model):
            continue
        if example == wanted or len(example) == 1:
            return example, None, ""
        if len(wanted) == 1 and example == squeezed(stored[1:]):
            return example, None, f"each {example} example flattened as stored, last axis fastest"
        if len(example) == 3 and example[2] <= _MAX_CHANNELS and (example[2], *example[:2]) == wanted:
            return example, (0, 3, 1, 2), "channels moved from the last axis to the model's first"
        if len(example) == 3 and example[0] <= _MAX_CHANNELS and (*example[1:], example[0]) == wanted:
            return example, (0, 2, 3, 1), "channels moved from the first axis to the model's last"
    return None


def _form(header: _Header, name: str, shape: Shape) -> tuple[int, Form, tuple[str, ...]]:
    """Return the number of examples in an array, their stored layout, and notes on that layout for the user."""
    if header.dtype.hasobject:
        raise InputError(
            f"{name} holds pickled objects, which are never loaded; save a plain array of real numbers"
        )
    if not header.is_numeric:
        raise InputError(f"{name} holds {header.dtype} entries; save a plain array of real numbers")
    if min(header.shape, default=1) < 1:
        raise InputError(f"{name} has no rows; save at least one example")
    layout = _layout(header.shape, shape)
    if layout is None:
        raise InputError(
            f"{name} has shape {header.shape} but the model's input is {shape}; put examples along the first "
            f"axis, each in the model's shape or as {prod(shape):,} values in a row"
        )
    count, (view, axes, note) = prod(header.shape) // prod(shape), layout
    stored = header.shape[1:] if header.shape[:1] == (count,) else header.shape
    notes = (f"{header.dtype} array of shape {header.shape}", *filter(None, [note]))
    return count, Form(header.dtype, stored, view, axes), notes
