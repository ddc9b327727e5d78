"""Decides which parsing options of a data file, such as its header and encoding, carry over to a new upload."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from frontends.errors import InputError
from verifier.web.forms import written
from verifier.web.memory import Memory
from verifier.web.previews import BESIDE_THE_DATA
from verifier.web.project_service import ProjectService
from verifier.web.workspace import Setup, bare_name

KEYS = ("encoding", "header", "names")


def of(subject: Mapping[str, Any]) -> dict[str, Any]:
    return {key: subject[key] for key in ("data", *KEYS) if key in subject}


def carry_over(service: ProjectService, setup: Setup, subject: dict[str, Any], memory: Memory) -> list[str]:
    """Adapt the parsing options in `subject`, in place, to its new data file, and return notices of the changes.

    Options entered with the new file are kept. A file that was used before gets its earlier options back.
    """
    before, file = of(setup.document["subject"]), subject["data"]
    if "data" not in before:
        return []
    memory.readings[before["data"]] = {key: before[key] for key in KEYS if key in before}
    own, notices = memory.readings.get(file), []
    left = [key for key in KEYS if subject.get(key) == before.get(key)]
    for key in left:
        subject.pop(key, None)
    if "encoding" in left and (other := _in_need_of_encoding(service, setup, subject)):
        notices.append(_keep_encoding_for(other, service, setup, subject))
        left.remove("encoding")
    for key in left:
        if own is not None:
            subject |= {key: own[key]} if key in own else {}
        elif key in before and _fits(service, setup, key, before, of(subject)):
            subject[key] = before[key]
        if key in subject and own is not None:
            notices.append(f"{_setting(key, subject)} is as when this file was last used.")
        elif key in subject:
            notices.append(kept_for_another(key, before))
        elif key in before:
            notices.append(f"{_origin(key, before)}, and is not used for this file.")
    return notices


def _in_need_of_encoding(service: ProjectService, setup: Setup, subject: Mapping[str, Any]) -> str | None:
    """Return the key, `test_data` or `display_data`, of an unchanged file that needs the saved encoding, or None."""
    before = setup.document["subject"]
    staying = [key for key in BESIDE_THE_DATA if key in before and subject.get(key) == before[key]]
    needing = (key for key in staying if _is_misread(service, setup, {"data": before[key]}))
    return next(needing, None) if "encoding" in before else None


def _keep_encoding_for(key: str, service: ProjectService, setup: Setup, subject: dict[str, Any]) -> str:
    """Keep the old encoding for the file `subject[key]`, and return a notice. Raise if it misreads the new data."""
    subject["encoding"] = setup.document["subject"]["encoding"]
    other = f"the {BESIDE_THE_DATA[key]}, {bare_name(subject[key])},"
    if _is_misread(service, setup, {name: subject[name] for name in ("data", "encoding")}):
        raise InputError(
            f"{other} is in {subject['encoding']}, and {bare_name(subject['data'])} is not, but one encoding "
            f'covers all the files; upload both in the same one, or set the {BESIDE_THE_DATA[key]} to "none"'
        )
    return f"{_setting('encoding', subject)} is kept, since {other} needs it."


def kept_for_another(key: str, before: Mapping[str, Any]) -> str:
    return f"{_origin(key, before)}, and is kept for this file."


def _origin(key: str, subject: Mapping[str, Any]) -> str:
    return f"{_setting(key, subject)} was set for {bare_name(subject['data'])}"


def _setting(key: str, subject: Mapping[str, Any]) -> str:
    return f"{key.replace('_', ' ').capitalize()} ({written(subject[key])})"


def _is_misread(service: ProjectService, setup: Setup, reading: Mapping[str, Any]) -> bool:
    """Return whether reading the file with these options fails because of its encoding."""
    try:
        service.previews.columns(setup, reading)
    except InputError as error:
        return "encoding" in str(error).rpartition("; ")[2]
    return False


def _fits(
    service: ProjectService, setup: Setup, key: str, old: Mapping[str, Any], new: Mapping[str, Any]
) -> bool:
    """Return whether the parsing option `key` of the `old` data file should be used for the `new` file too."""

    def names(reading: Mapping[str, Any]) -> list[str] | None:
        with suppress(InputError):
            return list(service.previews.columns(setup, reading)["names"])
        return None

    if key == "encoding":
        return _is_misread(service, setup, new)
    # Both files are read with only the keys that come before this one.
    is_alike = names(new) == names({name: old[name] for name in old if name not in KEYS[KEYS.index(key) :]})
    return is_alike or (key == "header" and names(new) == names({**new, key: old[key]}))
