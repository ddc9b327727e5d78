"""The table of prices against the code that counts operations."""

import re
from pathlib import Path

from verifier.costs import PRICES, priced

ROOT = Path(__file__).parents[2]


def test_counts_are_priced_by_their_kinds():
    assert priced(calls=3, entries=5) == 3 * PRICES["calls"] + 5 * PRICES["entries"]


def test_every_kind_of_operation_is_counted_somewhere():
    files = (
        path for package in ("domains", "frontends", "verifier") for path in (ROOT / package).rglob("*.py")
    )
    source = "".join(path.read_text() for path in files if path.name != "costs.py")
    assert [kind for kind in PRICES if not re.search(rf'\b{kind}(=|":)', source)] == []
