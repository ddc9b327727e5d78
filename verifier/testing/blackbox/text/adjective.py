"""A synonym for an adjective must not change a label."""

from verifier.testing.blackbox.text import flips

TESTER = flips.of_rewriter("adjective", "A synonym for an adjective leaves the label as it is.")
