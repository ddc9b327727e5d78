"""A typo must not change a label."""

from verifier.testing.blackbox.text import flips, variants

TESTER = flips.of_rewriter("typo", "A typo leaves the label as it is.", variants.LEVEL)
