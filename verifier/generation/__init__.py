"""Coverage-guided test generation: perturbs seed inputs to raise triplet coverage and to make models fail."""
