"""The state that the pages keep for a subject, such as which settings were guessed.

It is stored beside the suite file, so that this stays an ordinary suite.
"""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from frontends.errors import InputError
from verifier.whole_files import write_whole

FILE, SCHEMA = "choices.json", 1


@dataclass
class Memory:
    """The saved state of one subject's pages. It is empty if the REST API or an earlier release set the subject up."""

    guessed: dict[str, Any] = field(default_factory=dict)
    """Guesses that nobody has confirmed yet: keys of [subject] such as `label`, and all the `properties`."""
    columns: dict[str, str | None] = field(default_factory=dict)
    """The column that was chosen for a key such as `label`, even if the present file lacks it."""
    uses: dict[str, str] = field(default_factory=dict)
    """The use that was chosen for a column, even if the present file lacks it."""
    readings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The header, names and encoding of each file that was the data before."""
    notices: list[str] = field(default_factory=list)
    """What the last change of the data did to the settings. They are shown until the data is confirmed."""
    unticked: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The settings of properties that are not run."""
    other_models: dict[str, Any] = field(default_factory=dict)
    """The keys of [model] for the places where it is not, such as an endpoint's while a file is tested."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE
        if not path.is_file():
            return cls()
        try:
            stored = {**json.loads(path.read_text("utf-8"))}
            if stored.pop("schema") == SCHEMA:
                return cls(**stored)
        except (KeyError, ValueError, TypeError):
            raise InputError(f"{FILE} of subject {folder.name} is damaged; delete it on the server") from None
        raise InputError(f"{FILE} of subject {folder.name} is from a later probverify; upgrade")

    def write(self, folder: Path) -> None:
        write_whole(folder / FILE, json.dumps({"schema": SCHEMA, **asdict(self)}, indent=1))

    def overruled(self, tables: Collection[str]) -> Self:
        """After those tables were stated outright, nothing in them is a guess, and no earlier choice comes back."""
        guessed = {
            key: value
            for key, value in self.guessed.items()
            if ("properties" if key == "properties" else "subject") not in tables
        }
        kept = replace(self, guessed=guessed)
        return replace(kept, columns={}, uses={}, notices=[]) if "subject" in tables else kept
