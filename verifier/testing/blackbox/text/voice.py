"""Active or passive must not change a label."""

from verifier.testing.blackbox.text import flips

TESTER = flips.of_rewriter("voice", "Active for passive, or the reverse, leaves the label as it is.")
