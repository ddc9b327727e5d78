"""Tests that changes of letter case, punctuation and spacing do not change a text's label."""

from verifier.testing.blackbox.text import flips, variants

TESTER = flips.of_rewriter("noise", "Case, punctuation and spacing leave the label as it is.", variants.LEVEL)
