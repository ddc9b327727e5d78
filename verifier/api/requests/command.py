"""A request as a user wrote it, on a command line, in a row of a batch or in a suite."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from frontends.errors import InputError
from verifier.api.requests.base import Request
from verifier.api.requests.options import File, MissingOptionError, Texts


@dataclass(frozen=True)
class Command:
    """A command with its options still as strings. It can be parsed into a typed request or shown as a command line."""

    kind: type[Request]
    texts: Texts

    @classmethod
    def from_flags(cls, kind: type[Request], flags: Iterable[str]) -> Self:
        """Build a command from a list of command-line flags and their values, as stored for a test suite."""
        options, texts, words = kind.options(), Texts(), iter(flags)
        for flag in words:
            name = flag.removeprefix("--").removeprefix("no-").replace("-", "_")
            if name not in options:
                raise InputError(f"`verify {kind.command}` has no option {flag}; upgrade probverify")
            switched = "false" if flag.startswith("--no-") else "true"
            texts[name] = (*texts.get(name, ()), switched if options[name].kind is bool else next(words, ""))
        return cls(kind, texts)

    @cached_property
    def request(self) -> Request:
        """The typed request. Getting it raises InputError for any fault that can be found without reading a file."""
        request = self.kind.from_texts(self.texts)
        for option in self.kind.extra_files:
            if option.is_required and option.name not in self.texts:
                raise MissingOptionError(option.name, f"missing option '{option.flag}'")
        request.check_files(self.writes)
        return request

    @property
    def reads(self) -> Texts:
        return self._files(File.READ)

    @property
    def writes(self) -> dict[str, str]:
        return {name: paths[0] for name, paths in self._files(File.WRITTEN).items()}

    @property
    def words(self) -> tuple[str, ...]:
        """The words of the command line for this request, without the leading `verify`."""
        return (self.kind.command, *self.flags(self.texts))

    def flags(self, names: Container[str]) -> list[str]:
        """Return the command-line words for the options in `names`, in the order of the help."""
        chosen = (option for name, option in self.kind.options().items() if name in names)
        return [word for option in chosen for word in option.words(self.texts.get(option.name, ()))]

    def with_texts(self, texts: Texts) -> Self:
        return replace(self, texts=self.texts | texts)

    def _files(self, use: File) -> Texts:
        options = self.kind.options()
        return {name: paths for name, paths in self.texts.items() if options[name].file is use}
