"""Writes the output folder of `verify generate`, so that a manifest never describes the files of another run."""

import csv
import io
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from frontends.data.source import file_and_member
from frontends.errors import InputError
from verifier.api.exports import npy_file
from verifier.generation.results import Generation
from verifier.report.pictures import png_file, shaded
from verifier.report.spreadsheets import inert

_FORMAT = "probverify generated tests"
_MANIFEST, _IMAGES = "manifest.json", "images"
_OURS = (_MANIFEST, "inputs.npy", "inputs.csv", "witnesses.npy", "gallery.html", _IMAGES)
_IMAGE_NAME = re.compile(r"\d+\.png|\.DS_Store|Thumbs\.db")
_DRAFT = ".verify-"


def check_folder(path: str, reads: Iterable[str]) -> None:
    """Refuse an output folder that is unwritable, or where this run would overwrite files that no earlier run wrote."""
    folder = Path(os.path.realpath(path))
    if not path or (folder.exists() and not folder.is_dir()):
        raise InputError(f"--out {path!r} is not a folder; give a folder's name")
    present = [name for name in _OURS if os.path.lexists(folder / name)]
    for read in (Path(os.path.realpath(file_and_member(each)[0])) for each in reads):
        if folder.is_relative_to(read) or any(read.is_relative_to(folder / name) for name in present):
            raise InputError(
                f"--out {path} would write into {read.name}, which this command reads; choose another folder"
            )
    others = present if not _is_earlier_run(folder) else _foreign_images(folder / _IMAGES)
    if others:
        raise InputError(
            f"--out {path} already has {others[0]}, which is no earlier result; choose another folder"
        )
    try:
        tempfile.TemporaryFile(dir=next(each for each in (folder, *folder.parents) if each.exists())).close()
    except OSError as error:
        raise InputError(f"--out: cannot write {path}: {error.strerror}; choose another folder") from error


def write_folder(path: str, result: Generation, gallery: str) -> None:
    """Write generated tests to a folder. While the files are being swapped in, its manifest reads "incomplete"."""
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=_DRAFT, dir=folder))
        try:
            for name, content in _files(result, gallery):
                (draft / name).parent.mkdir(exist_ok=True)
                (draft / name).write_bytes(content.encode() if isinstance(content, str) else content)
            (draft / "incomplete").write_text(json.dumps({"format": _FORMAT, "incomplete": True}))
            (draft / "incomplete").replace(folder / _MANIFEST)
            for name in reversed(_OURS):
                if name != _MANIFEST and os.path.lexists(folder / name):
                    (folder / name).replace(draft / f"earlier {name}")
                if (draft / name).exists():
                    (draft / name).replace(folder / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error


def _is_earlier_run(folder: Path) -> bool:
    try:
        with (folder / _MANIFEST).open("rb") as file:
            return file.read(100).startswith(json.dumps({"format": _FORMAT})[:-1].encode())
    except OSError:
        return False


def _foreign_images(images: Path) -> list[str]:
    names = sorted(os.listdir(images)) if images.is_dir() else []
    return [f"{_IMAGES}/{name}" for name in names if not _IMAGE_NAME.fullmatch(name)]


def _files(result: Generation, gallery: str) -> Iterator[tuple[str, str | bytes]]:
    display, manifest = result._display, {"format": _FORMAT, **json.loads(result.to_json())}
    yield "inputs.npy", npy_file(result.inputs)
    yield "gallery.html", gallery
    if result.witnessed:
        yield "witnesses.npy", npy_file(result.witnesses)
    if display.is_table:
        yield "inputs.csv", _table(result)
    if display.image is not None:
        levels, manifest["png_exact"] = _levels(result)
        for row, pixels in zip(manifest["rows"], levels, strict=True):
            row["png"] = f"{_IMAGES}/{row['row']:0{len(str(result.seeds - 1))}}.png"
            yield row["png"], png_file(pixels[display.image.places])
    yield _MANIFEST, json.dumps(manifest) + "\n"


def _levels(result: Generation) -> tuple[np.ndarray, bool]:
    """Return the generated inputs as 8-bit pixels, and whether that conversion is lossless."""
    rows, (black, white) = result._display.rows, result._display.shades
    may_be_bytes = (result.inputs.dtype.kind != "f" or white > 1) and black >= 0 and white <= 255
    whole = may_be_bytes and (rows == np.rint(rows)).all()
    levels = rows if whole else 255 * shaded(rows, black, white).clip(0, 1)
    return np.rint(levels).astype(np.uint8), bool(np.abs(levels - np.rint(levels)).max() < 1e-3)


def _table(result: Generation) -> str:
    text, display = io.StringIO(), result._display
    writer = csv.writer(text)
    writer.writerows([map(inert, display.names)] if display.names else [])
    writer.writerows(map(display.cells, display.rows.tolist()))
    return text.getvalue()
