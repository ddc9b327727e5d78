"""The hosts, environment variables, functions and paths that a suite may name on this server.

A suite can run code, read files and send secrets, so the server's operator decides.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frontends.errors import InputError
from verifier.testing.blackbox.models.endpoint import host_of, is_loopback
from verifier.testing.blackbox.models.secrets import Secrets, variables_in, withheld
from verifier.testing.blackbox.parameters import Parameter, shown
from verifier.web.refusals import ForbiddenError

_RUN_AS_CODE = ("python", "translator", "back_translator")


@dataclass(frozen=True, kw_only=True)
class Policy:
    hosts: Collection[str] = ()
    """The hosts that a model's URL may name, in addition to loopback."""
    variables: Collection[str] = ()
    functions: Collection[str] = ()
    paths: Sequence[str] = ()
    largest_upload: int = 100_000_000

    def check(self, declared: Sequence[Parameter], given: Mapping[str, Any], folder: Path) -> None:
        """Raise if a suite table names a function or file that is not allowed. Its types must be checked already."""
        for each in declared:
            if (value := given.get(each.name)) is None or value == each.default:
                continue
            if each.name in _RUN_AS_CODE and value not in self.functions:
                raise ForbiddenError(
                    f"{each.name} is {shown(value)}, which the server was not started to allow; see --allow-python"
                )
            if each.is_written and each.name != "certificate":
                raise ForbiddenError(f"{each.name} would write a file on the server; leave it out")
            if each.type == "file" and not each.is_written:
                self._check_path(each.name, value, folder)

    def check_model(self, model: Mapping[str, Any]) -> None:
        for name in (name for text in _texts(model) for name in variables_in(text)):
            if name not in self.variables:
                raise ForbiddenError(f"${{{name}}} may not be read; start the server with --allow-env {name}")
        if not all(isinstance(each, str) for each in model.get("headers", {}).values()):
            raise InputError("the value of a header must be text; put it in quotes")
        if secret := [key for key, value in withheld(model).items() if value != model[key]]:
            raise ForbiddenError(
                f"something in {secret[0]} looks like a credential; keep it in a variable that --allow-env "
                "names, and write ${NAME}"
            )
        if url := model.get("url"):
            host = host_of(Secrets().filled(url), url)
            if not (is_loopback(host) or host.lower() in map(str.lower, self.hosts)):
                shown_host = "that host" if variables_in(url) else host
                raise ForbiddenError(f"{shown_host} is not among the allowed hosts; see --allow-host")

    def environment(self) -> dict[str, str]:
        """Return the environment for a worker, without the `AWS_` variables that the operator has not allowed."""
        # Requests to SageMaker are signed with them even if the suite names none.
        hidden = {name for name in os.environ if name.startswith("AWS_")} - set(self.variables)
        return {name: value for name, value in os.environ.items() if name not in hidden}

    def _check_path(self, key: str, written: str, folder: Path) -> None:
        """Raise unless the path is inside an allowed folder, however a file reader may interpret it."""
        # A reader may take backslashes for slashes, and strip a `:NAME` suffix.
        roots = [each.resolve() for each in (folder / "files", *map(Path, self.paths))]
        spellings = {written, written.replace("\\", "/")}
        for each in spellings | {each.rpartition(":")[0] or each for each in spellings}:
            path = Path(os.path.realpath(os.path.join(folder, os.path.expanduser(each))))
            if not any(map(path.is_relative_to, roots)):
                raise ForbiddenError(
                    f"{key} is {shown(written)}, which is no upload; upload it, or see --allow-path"
                )


def _texts(value: Any) -> Iterator[str]:
    """Yield every string in a nested value twice: as written, and with JSON's Unicode escapes decoded."""
    if isinstance(value, str):
        yield from (value, re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), value))
    elif isinstance(value, Mapping | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each)
