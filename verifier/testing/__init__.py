"""The black-box half, which tests a model from its answers alone."""
