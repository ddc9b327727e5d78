"""Identifies the installed probverify, so that a client and its workers can check that they run the same code."""

from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

_PACKAGES = ("domains", "frontends", "verifier")


def edition() -> str:
    """Return the version with a hash of the source, since clones at different commits may share a version."""
    root, digest = Path(__file__).parents[2], sha256()
    for package in _PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{version('probverify')} (source {digest.hexdigest()[:12]})"
