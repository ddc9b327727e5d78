"""Locates and fetches the language resources. Each is a folder, which is created atomically."""

import io
import os
import re
import shlex
import shutil
import tarfile
import tempfile
import threading
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from frontends.errors import InputError
from verifier.testing.language.models import downloads

VARIABLE = "VERIFY_RESOURCES"
LANGUAGE_MODEL, SIMILARITY = "distilbert/distilgpt2", "Xenova/all-MiniLM-L6-v2"
TRANSLATOR, BACK_TRANSLATOR = "google-t5/t5-small", "google/flan-t5-base"
USUAL = ("parser", "wordnet", LANGUAGE_MODEL, SIMILARITY, TRANSLATOR, BACK_TRANSLATOR)

_PARSER = (
    "https://conda.anaconda.org/conda-forge/noarch/spacy-model-en_core_web_sm-3.8.0-pyhd8ed1ab_0.conda",
    "27649bd0e680285e186c71d8e3e7ac393a6ead2b857b5fb45e391579280e4121",
)
_WORDNET = (
    "https://deb.debian.org/debian/pool/main/w/wordnet/wordnet-base_3.0-37_all.deb",
    "61060d960f9ada8fa120872312eccd3ecebfbab8c4579e4f5a74e1cf67620752",
)
_SYSTEM_WORDNET = Path("/usr/share/wordnet")
_ON_HUB = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FETCHING = threading.Lock()


@dataclass(frozen=True)
class Resources:
    """Locates language resources in `folder` or, if that is None, in the user's cache, downloading as needed."""

    folder: str | None

    @classmethod
    def of(cls, folder: str | None) -> "Resources":
        return cls(folder or os.environ.get(VARIABLE) or None)

    def check(self, name: str) -> None:
        """Refuse a resource that is unknown, or that is missing and would not be fetched."""
        _maker(name)
        if self.folder is not None and self._found(name) is None:
            raise InputError(f"{name} is not in {self.folder}; run `{self._command(name)}`")

    def path(self, name: str) -> Path:
        self.check(name)
        try:
            return self._found(name) or self.fetch(name)
        except downloads.DownloadError as error:
            raise downloads.DownloadError(
                f"{error}; run `{self._command(name)}` where there is a network"
            ) from None

    def fetch(self, name: str) -> Path:
        make, place = _maker(name), self._place(name)
        with _FETCHING:
            if not place.is_dir():
                place.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(prefix=".partial-", dir=place.parent) as scratch:
                    (made := Path(scratch, "made")).mkdir()
                    try:
                        make(made)
                    except downloads.DownloadError as error:
                        raise downloads.DownloadError(f"{name} could not be fetched ({error})") from None
                    if not place.is_dir():  # another process may have been first
                        made.rename(place)
        return place

    def _found(self, name: str) -> Path | None:
        if _is_converted(name):
            return Path(name)
        places = [self._place(name), *[_SYSTEM_WORDNET] * (name == "wordnet" and self.folder is None)]
        return next((place for place in places if place.is_dir()), None)

    def _place(self, name: str) -> Path:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "probverify", "language-1")
        label = os.path.abspath(name).strip("/") if os.path.isdir(name) and name not in USUAL else name
        return Path(self.folder or cache, label.replace("/", "--"))

    def _command(self, name: str) -> str:
        return shlex.join(["verify", "fetch", name, *(["--out", self.folder] if self.folder else [])])


def _is_converted(name: str) -> bool:
    return name not in USUAL and Path(name, "model.bin").is_file()


def _maker(name: str) -> Callable[[Path], None]:
    if name in _MAKERS:
        return _MAKERS[name]
    if not (os.path.isdir(name) or _ON_HUB.fullmatch(name)):
        raise InputError(
            f"{name!r} is no resource; give parser, wordnet, a model as OWNER/NAME, or a model's folder"
        )
    return partial(_converted, name)


def _parser(folder: Path) -> None:
    import zstandard

    with zipfile.ZipFile(io.BytesIO(downloads.pinned("the parser", *_PARSER))) as package:
        inner = next(name for name in package.namelist() if name.startswith("pkg-"))
        unpacked = zstandard.ZstdDecompressor().decompressobj().decompress(package.read(inner))
        with tarfile.open(fileobj=io.BytesIO(unpacked)) as files:
            _unpack(files, "site-packages/en_core_web_sm/en_core_web_sm-3.8.0/", folder)


def _wordnet(folder: Path) -> None:
    package = downloads.pinned("WordNet", *_WORDNET)
    start = package.index(b"data.tar.xz") + 60  # the .deb's last member, which follows a 60-byte ar header
    with tarfile.open(fileobj=io.BytesIO(package[start:]), mode="r|xz") as files:
        _unpack(files, "./usr/share/wordnet/", folder)


def _unpack(files: tarfile.TarFile, prefix: str, folder: Path) -> None:
    """Extract the files under `prefix` from an archive whose hash has been checked."""
    for member in files:
        if member.isfile() and member.name.startswith(prefix) and (content := files.extractfile(member)):
            (path := folder / member.name.removeprefix(prefix)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.read())


def _similarity(folder: Path) -> None:
    for file in ("tokenizer.json", "onnx/model.onnx"):
        shutil.copyfile(downloads.from_hub(SIMILARITY, file), folder / Path(file).name)


def _converted(name: str, folder: Path) -> None:
    from verifier.testing.language.models.conversion import convert

    file = Path(name).joinpath if os.path.isdir(name) else partial(downloads.from_hub, name)
    with downloads.watched(name):
        convert(name, file, folder)


_MAKERS = {"parser": _parser, "wordnet": _wordnet, SIMILARITY: _similarity}
