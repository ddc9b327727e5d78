"""The versions of the software that a result came from."""

import platform
from collections.abc import Iterable
from importlib import metadata


def installed(packages: Iterable[str]) -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in packages}
    versions = {name: each.version for name, each in found.items() if each}
    return {"python": platform.python_version(), **versions}
