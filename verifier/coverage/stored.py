"""Saves and loads coverage measurements, as .npz archives with a JSON header. docs/coverage.md has the format."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from math import prod
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy

from frontends.errors import InputError
from frontends.ir import Array
from verifier.coverage.criteria import Reference
from verifier.coverage.neurons import Neurons
from verifier.coverage.results import Source
from verifier.coverage.tally import Tally
from verifier.results import Scale

FORMAT, SCHEMA = "probverify coverage state", 1
MAX_BYTES = 1 << 30

_MOST_HEADER_BYTES = 1 << 24
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, SyntaxError, EOFError, OSError, RuntimeError)


def dumped(tally: Tally) -> bytes:
    header = {
        "format": FORMAT,
        "schema": SCHEMA,
        "model": _model(tally.neurons),
        "layers": _layers(tally.neurons),
        "definition": asdict(tally.neurons.definition),
        "reference": tally.reference and tally.reference.sha256,
        "data": [asdict(source) for source in tally.sources],
    }
    buffer = io.BytesIO()
    arrays: dict[str, Any] = _arrays(tally)
    np.savez_compressed(buffer, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return buffer.getvalue()


def _source(record: Any) -> Source:
    given = record["scale"] or {"multiplier": 1, "divisor": 1}
    rows, factors = int(record["rows"]), (float(given["multiplier"]), float(given["divisor"]))
    if rows < 0 or not all(factors) or not np.isfinite(factors).all():
        raise ValueError("some data has no count or scale")
    part = str(record["part"]) if record["part"] else None
    return Source(str(record["name"]), str(record["sha256"]), rows, Scale.of(*factors), part)


class Stored:
    """A saved coverage measurement whose header has been read. Any defect in the file raises InputError."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        if not content.startswith(b"PK"):
            raise self._foreign()
        with self._damage_refused():
            self._archive = zipfile.ZipFile(io.BytesIO(content))
            if "header.npy" not in self._archive.namelist():
                raise self._foreign()
            header = self._array("header", np.zeros(0, np.uint8), _MOST_HEADER_BYTES)
            self._header = json.loads(header.tobytes())
            if self._header["format"] != FORMAT:
                raise self._foreign()
            if (schema := self._header["schema"]) != SCHEMA:
                raise InputError(
                    f"{name} is of format version {schema!r}, and this release reads {SCHEMA}; upgrade probverify"
                )
            self.definition: dict[str, Any] = dict(self._header["definition"])

    def tally(self, neurons: Neurons) -> Tally:
        header = self._header
        with self._damage_refused():
            if {**header["model"], "name": ""} != {**_model(neurons), "name": ""}:
                raise InputError(
                    f"{self.name} was saved for another model ({header['model']['name']}, SHA-256 "
                    f"{header['model']['sha256'][:12]}...); merge only states of {neurons.network.name}"
                )
            if header["layers"] != _layers(neurons):
                raise InputError(f"{self.name} was saved for other layers; give the same --output and --head")
            reference = None
            if header["reference"] is not None:
                like = np.zeros(neurons.wiring.neurons)
                arrays = (self._array(f"reference_{field}", like) for field in Reference._fields[1:])
                reference = Reference(str(header["reference"]), *arrays)
            elif neurons.definition.threshold == "mean":
                raise ValueError("it has no thresholds")
            tally = Tally.empty(neurons, reference)
            self._fill(tally)
        return tally

    def _fill(self, tally: Tally) -> None:
        for name, array in _arrays(tally).items():
            if array.dtype != np.uint64:
                array[...] = self._array(name, array)
            else:
                tally.marks[name] = np.unique(self._array(name, array, MAX_BYTES // 8))
        if not all(np.isfinite(array).all() for array in (tally.reference or ())[1:]):
            raise ValueError("its reference is not finite")
        tally.tables = ~~tally.tables  # clears the unused cells of the tables within a layer
        if any((mask > 15).any() for mask in tally.tables.masks.values()):
            raise ValueError("a table has an unknown combination")
        for each in self._header["data"]:
            tally.add_source(_source(each))

    def _array(self, name: str, like: Array, most: int | None = None) -> Array:
        """Read an array with the type and shape of `like`. With `most`, it may be any flat array up to that length."""
        with self._archive.open(f"{name}.npy") as file:
            npy.read_magic(file)
            shape, by_columns, dtype = npy.read_array_header_1_0(file)
            fits = shape == like.shape if most is None else len(shape) == 1 and 0 <= shape[0] <= most
            if not fits or by_columns or dtype.newbyteorder("=") != like.dtype:
                raise ValueError(f"its array {name} has the wrong shape or type")
            # Reading up to the end makes the archive compare its checksum.
            content = file.read(prod(shape) * dtype.itemsize + 1)
            return np.frombuffer(content, dtype).reshape(shape).astype(like.dtype)

    def _foreign(self) -> InputError:
        return InputError(f"{self.name} is not a coverage state; give a file that --save wrote")

    @contextmanager
    def _damage_refused(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (*_DAMAGE, OverflowError, TokenError, zlib.error, zipfile.BadZipFile) as error:
            raise InputError(
                f"{self.name} is damaged or cut short ({error}); copy or save it again"
            ) from error


def _model(neurons: Neurons) -> dict[str, Any]:
    network = neurons.network
    return {"name": network.name, "sha256": network.sha256, "external_sha256": dict(network._external_sha256)}


def _layers(neurons: Neurons) -> list[dict[str, Any]]:
    widths = zip(neurons.layers, neurons.wiring.widths, strict=True)
    return [{"name": layer.name, "neurons": width, "before": list(layer.before)} for layer, width in widths]


def _arrays(tally: Tally) -> dict[str, Array]:
    arrays = {f"pairs_{a}_{b}": mask for (a, b), mask in tally.tables.masks.items()}
    if tally.reference is not None:
        arrays |= {f"reference_{field}": getattr(tally.reference, field) for field in Reference._fields[1:]}
    return arrays | {"states": tally.tables.singles.reshape(2, -1)} | tally.marks
