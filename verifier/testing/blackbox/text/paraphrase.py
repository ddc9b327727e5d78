"""Tests that paraphrasing a text by back-translation does not change its label."""

from verifier.testing.blackbox.text import flips, variants

TESTER = flips.of_rewriter(
    "paraphrase", "A translation there and back leaves the label as it is.", *variants.TRANSLATION, cases=200
)
