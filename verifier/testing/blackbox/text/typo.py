"""Tests that a typo does not change a text's label."""

from verifier.testing.blackbox.text import flips, variants

TESTER = flips.of_rewriter("typo", "A typo leaves the label as it is.", variants.LEVEL)
