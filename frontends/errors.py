"""The one exception that bad input raises."""


class InputError(ValueError):
    """A model, file or option cannot be used. The message is one line: the cause, then the remedy."""
