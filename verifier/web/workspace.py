"""Keeps each model under test (*subject*) on disk, in a numbered folder with its suite file and its uploads."""

import hashlib
import re
import shutil
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, Any

import tomli_w

from frontends.data.nesting import check_depth
from frontends.errors import InputError
from verifier.testing.blackbox.parameters import shown
from verifier.web.refusals import NotFoundError
from verifier.whole_files import replacing, write_whole

SUITE = "suite.toml"
_TABLES = ("csv", "tsv", "txt", "data", "xlsx", "parquet")
ENDINGS = (*_TABLES, "json", "jsonl", "yml", "yaml", "toml", "npy", "npz", "onnx", "vnnlib")
_UPLOADS = "files/[0-9a-f]{16}/"
_HEAD = "# probverify suite, format 1\n"


@dataclass(frozen=True)
class Setup:
    """One subject's folder. `document` is the suite, which may still lack its data, model or properties."""

    id: int
    folder: Path
    document: Mapping[str, Any]

    @property
    def name(self) -> str:
        return str(self.document["subject"]["name"])

    @property
    def type(self) -> str:
        return str(self.document["subject"]["type"])

    @property
    def project(self) -> str:
        return str(self.document["project"])

    @property
    def files(self) -> list[str]:
        """The paths of the subject's uploads, relative to its folder, the latest first."""
        found = sorted(self.folder.glob("files/*/*"), key=lambda path: -path.stat().st_mtime)
        return [path.relative_to(self.folder).as_posix() for path in found]


class Workspace:
    def __init__(self, folder: Path, *, is_read_only: bool = False) -> None:
        self.folder = folder.resolve()
        if not is_read_only:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)

    def setups(self) -> list[Setup]:
        folders = (path.parent.name for path in self.folder.glob(f"*/{SUITE}"))
        return list(map(self.setup, sorted(map(int, filter(str.isdecimal, folders)))))

    def setup(self, number: int) -> Setup:
        if not (0 < number < 2**31 and (path := self.folder / str(number) / SUITE).is_file()):
            raise NotFoundError("there is no such subject")
        return Setup(number, path.parent, read(path))

    def setup_at(self, folder: str) -> Setup | None:
        """Return the subject that is kept in this folder, or None if the folder is not one of the workspace's."""
        path = Path(folder)
        return self.setup(int(path.name)) if path.parent == self.folder and (path / SUITE).is_file() else None

    def with_bare_names(self, text: str) -> str:
        """Return the text with each absolute path of a subject's file shortened to the file's name."""
        return re.sub(rf"{re.escape(str(self.folder))}/(\d+/({_UPLOADS})?)?", "", text)

    def add(self, document: Mapping[str, Any]) -> Setup:
        for number in count(1):
            try:
                (folder := self.folder / str(number)).mkdir()
            except FileExistsError:
                continue
            write(folder / SUITE, document)
            break
        return self.setup(number)


def read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8"))
    except ValueError as error:
        raise InputError(
            f"{path.name} of subject {path.parent.name} is damaged ({error}); correct it on the server"
        ) from None


def as_toml(document: Mapping[str, Any]) -> str:
    check_depth(document, "the suite")
    try:
        text = _HEAD + tomli_w.dumps(document)
        tomllib.loads(text.encode().decode())
    except (TypeError, ValueError):
        raise InputError(
            "a value cannot be kept in a suite file; give text, numbers, lists and tables, and no null"
        ) from None
    return text


def write(path: Path, document: Mapping[str, Any]) -> None:
    write_whole(path, as_toml(document))


def store_upload(setup: Setup, name: str, content: IO[bytes]) -> str:
    """Save an upload and return its relative path. It goes in a folder named by its hash, so it replaces nothing."""
    stem, _, ending = name.replace("\\", "/").rpartition("/")[2].removesuffix(".gz").rpartition(".")
    if ending.lower() not in ENDINGS:
        raise InputError(
            f"{shown(name)} is of no kind that is read; give a file that ends in {', '.join(ENDINGS)}"
        )
    digest = hashlib.file_digest(content, "sha256").hexdigest()[:16]  # type: ignore[call-overload]
    safe = f"{re.sub(r'[^A-Za-z0-9_-]+', '_', stem)[:80]}.{ending.lower()}" + ".gz" * name.endswith(".gz")
    (folder := setup.folder / "files" / digest).mkdir(parents=True, exist_ok=True)
    content.seek(0)
    with replacing(folder / safe) as file:
        shutil.copyfileobj(content, file)
    return f"files/{digest}/{safe}"


def bare_name(text: str) -> str:
    """Remove the `files/HASH/` prefix from every upload's path in the text."""
    return re.sub(_UPLOADS, "", text)
