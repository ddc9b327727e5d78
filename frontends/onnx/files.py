"""Loads a private copy of a model, with all of its weights in memory, from a path, bytes or a ModelProto."""

import gzip
import hashlib
import os
import zlib
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from google.protobuf.message import DecodeError, EncodeError  # type: ignore[import-untyped]
from onnx import ModelProto, TensorProto

from frontends.errors import InputError
from frontends.onnx.graphs import all_tensors

Source = str | os.PathLike[str] | bytes | ModelProto

MAX_BYTES = 2**31 - 1
"""The size limit of a protobuf message, and so of a model together with its external weights."""

_TOO_LARGE = "the model is over the limit of 2 GB; verify a smaller one"
_PICKLE = "this is a Python pickle, not ONNX; export the model with torch.onnx.export or skl2onnx"
_SAVED_MODEL = "this is a TensorFlow SavedModel, not ONNX; convert its folder with tf2onnx (--saved-model)"
_OTHER_FORMATS = {
    b"version https://git-lfs": "this is a Git LFS pointer, not the model; fetch it with `git lfs pull`",
    b"PK\x03\x04": (
        "this is a zip archive, such as a PyTorch or Keras file, not ONNX; "
        "export the model with torch.onnx.export or tf2onnx"
    ),
    b"\x89HDF": "this is an HDF5 file, such as Keras writes, not ONNX; convert the model with tf2onnx",
    b"\x93NUMPY": "this is a NumPy array, not ONNX; give the model's .onnx file",
    b"<": "this is a web page or XML, not ONNX; download the raw file",
    **{bytes([0x80, protocol]): _PICKLE for protocol in range(2, 6)},
}


@dataclass(frozen=True)
class ModelFile:
    model: ModelProto
    sha256: str
    """The hash of the file as it is stored, before any decompression."""
    external_sha256: dict[str, str]


def name_of(source: Source) -> str:
    """Return the name by which messages and results refer to the model."""
    if isinstance(source, str | os.PathLike):
        return Path(source).name or os.fspath(source) or "''"
    return "model"


def read_file(source: Source) -> ModelFile:
    folder = Path(source).parent if isinstance(source, str | os.PathLike) else None
    stored = _stored_bytes(source)
    model = _parse(_decompressed(stored) if stored.startswith(b"\x1f\x8b") else stored)
    return ModelFile(model, hashlib.sha256(stored).hexdigest(), _load_external_weights(model, folder))


def _stored_bytes(source: Source) -> bytes:
    if isinstance(source, ModelProto):
        try:
            return bytes(source.SerializeToString(deterministic=True))
        except (EncodeError, ValueError) as error:
            raise InputError(_TOO_LARGE) from error
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a {type(source).__name__} is not ONNX; give a path, bytes or an onnx.ModelProto")
    path = Path(source)
    try:
        if path.is_dir():
            inside = sorted(path.glob("*.onnx"))
            if not inside and any(path.glob("saved_model.pb*")):
                raise InputError(_SAVED_MODEL)
            raise InputError(
                f"this is a folder; give an .onnx file{f', such as {inside[0]}' if inside else ''}"
            )
        if path.stat().st_size > MAX_BYTES:
            raise InputError(_TOO_LARGE)
        with path.open("rb") as file:
            return file.read() if path.is_file() else file.read(MAX_BYTES)
    except FileNotFoundError as error:
        raise InputError(f"there is no file {path}; check the path") from error
    except OSError as error:
        raise InputError(
            f"cannot read {path} ({error.strerror}); check the path and its permissions"
        ) from error


def _decompressed(stored: bytes) -> bytes:
    content = bytearray()
    try:
        with gzip.open(BytesIO(stored)) as file:
            while chunk := file.read(1 << 24):
                content += chunk
                if len(content) > MAX_BYTES:
                    raise InputError(_TOO_LARGE)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError("the gzip data is damaged or cut short; copy or download it again") from error
    return bytes(content)


def _parse(content: bytes) -> ModelProto:
    if not content:
        raise InputError("the file is empty; export or download the model again")
    for start, message in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise InputError(message)
    if content[4:8] == b"TFL3":
        raise InputError("this is a TensorFlow Lite file, not ONNX; convert the model with tf2onnx")
    model = ModelProto()
    try:
        model.ParseFromString(content)
        whole = bool(model.graph.output and model.opset_import) and _has_valid_names(model)
    except DecodeError:
        whole = False
    if whole:
        return model
    if content.startswith((b"\x08\x01\x12", b"saved_model_schema_version")):  # its only version is 1
        raise InputError(_SAVED_MODEL)
    if (
        content.startswith(b"\n") and b"\x12\x0bPlaceholder" in content
    ):  # a list of nodes, of which one is an input
        raise InputError("this is a frozen TensorFlow graph, not ONNX; convert it with tf2onnx (--graphdef)")
    if content.startswith(b"\x08"):  # the tag of ir_version, the first field of a model
        raise InputError("the ONNX model is cut short or damaged; export or download it again")
    raise InputError("this is not an ONNX model; export one with torch.onnx.export, tf2onnx or skl2onnx")


def _has_valid_names(model: ModelProto) -> bool:
    """Whether all names in the graph are valid UTF-8. Protobuf returns any other name as bytes."""
    graph = model.graph
    names = [value.name for value in (*graph.input, *graph.output)] + [t.name for t in graph.initializer]
    names += [axis.dim_param for value in graph.input for axis in value.type.tensor_type.shape.dim]
    for node in graph.node:
        names += [node.op_type, node.domain, *node.input, *node.output]
    return all(isinstance(name, str) for name in names)


def _load_external_weights(model: ModelProto, folder: Path | None) -> dict[str, str]:
    """Move weights from other files into the model, and return the hash of each such file."""
    contents: dict[str, bytes] = {}
    for name, tensor in all_tensors(model):
        if tensor.data_location != TensorProto.EXTERNAL:
            continue
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        if location not in contents:
            room = MAX_BYTES - sum(len(content) for content in contents.values())
            contents[location] = _read_weights(folder, location, room)
        offset, length = entries.get("offset", "0"), entries.get("length", "")
        if not (offset + length).isdecimal() or not offset:
            raise InputError(f"the place of '{name}' in {location} is not a number; export the model again")
        end = int(offset) + int(length) if length else len(contents[location])
        if not int(offset) <= end <= len(contents[location]):
            raise InputError(f"the weights file {location} is cut short before '{name}' ends; copy it again")
        tensor.raw_data = contents[location][int(offset) : end]
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return {location: hashlib.sha256(content).hexdigest() for location, content in contents.items()}


def _read_weights(folder: Path | None, location: str, room: int) -> bytes:
    if folder is None:
        raise InputError(
            f"its weights are in the file {location}; save the model as one file, or give the model's path"
        )
    if "\0" in location or not (path := (folder / location).resolve()).is_relative_to(folder.resolve()):
        raise InputError(
            f"the weights file {location!r} is outside the model's folder; keep the two together"
        )
    if not path.is_file():
        raise InputError(f"the weights file {location} is missing; put it beside the model")
    if path.stat().st_size > room:
        raise InputError(_TOO_LARGE)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the weights file {location} ({error.strerror}); check it") from error
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"the weights file {location} is a Git LFS pointer; fetch it with `git lfs pull`")
    return content
