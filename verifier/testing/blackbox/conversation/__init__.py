"""Testers for conversation models, which find intents and entities and hold dialogs."""
