"""Models that find intents and entities, and hold conversations."""
