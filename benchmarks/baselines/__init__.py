"""The baselines that the verifier is measured against. They share only its statistical stopping rule."""
