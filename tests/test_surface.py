"""What is public stays, and nothing becomes public by accident."""

import pytest

from tests.surface import PARTS, PINNED


@pytest.mark.parametrize("part", PARTS)
def test_the_surface_is_the_pinned_one(part):
    pinned = {line for line in PINNED.read_text().splitlines() if line.startswith(f"{part} ")}
    present = set(PARTS[part]())
    assert not pinned - present, "users' programs may rely on these; keep them working"
    assert not present - pinned, "if these are to be public for good, run `python -m tests.surface`"
