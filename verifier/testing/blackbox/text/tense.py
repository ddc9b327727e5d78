"""Tests that changing a text's tense does not change its label."""

from verifier.testing.blackbox.text import flips

TESTER = flips.of_rewriter("tense", "Another tense leaves the label as it is.")
