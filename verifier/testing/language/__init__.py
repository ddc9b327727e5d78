"""Rewriting a text so that it means the same. Nothing here knows of models under test."""
