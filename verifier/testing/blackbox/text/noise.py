"""Case, punctuation and spacing must not change a label."""

from verifier.testing.blackbox.text import flips, variants

TESTER = flips.of_rewriter("noise", "Case, punctuation and spacing leave the label as it is.", variants.LEVEL)
