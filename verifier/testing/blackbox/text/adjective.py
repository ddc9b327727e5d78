"""Tests that replacing an adjective by a synonym does not change a text's label."""

from verifier.testing.blackbox.text import flips

TESTER = flips.of_rewriter("adjective", "A synonym for an adjective leaves the label as it is.")
