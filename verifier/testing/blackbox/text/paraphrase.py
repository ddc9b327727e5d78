"""Other words for the same thing must not change a label."""

from verifier.testing.blackbox.text import flips, variants

TESTER = flips.of_rewriter(
    "paraphrase", "A translation there and back leaves the label as it is.", *variants.TRANSLATION, cases=200
)
