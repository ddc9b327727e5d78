"""Tests that switching between active and passive voice does not change a text's label."""

from verifier.testing.blackbox.text import flips

TESTER = flips.of_rewriter("voice", "Active for passive, or the reverse, leaves the label as it is.")
