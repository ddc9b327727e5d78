"""What the verifier is measured against. Of the product, these use only its stopping rule."""
