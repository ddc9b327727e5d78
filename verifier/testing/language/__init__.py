"""Rewrites texts so that they keep their meaning. This package does not depend on the models under test."""
