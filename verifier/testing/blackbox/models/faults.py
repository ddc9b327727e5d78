"""The ways in which a request to a model can fail. The caller handles each differently."""


class RequestError(Exception):
    """A request to a model failed. The message is one line, and holds no secret."""


class BusyError(RequestError):
    """The model is busy, so retry later. With `may_be_refusal`, it may instead be rejecting one of the samples."""

    def __init__(
        self,
        message: str,
        wait: float | None = None,
        *,
        is_absent: bool = False,
        may_be_refusal: bool = False,
    ) -> None:
        super().__init__(message)
        self.wait, self.is_absent, self.may_be_refusal = wait, is_absent, may_be_refusal


class BrokenError(RequestError):
    """The model failed, at random or on some sample. With `may_be_starting`, it may merely be still loading."""

    def __init__(self, message: str, *, may_be_starting: bool = False) -> None:
        super().__init__(message)
        self.may_be_starting = may_be_starting


class HungError(BrokenError):
    """The model did not answer within the timeout."""


class RefusedError(RequestError):
    """The model refuses this batch for good, though it may accept a part of it."""


class MisshapenError(RequestError):
    """The reply has the wrong shape, so its answers cannot be matched to the samples."""


class FatalError(RequestError):
    """No request to this model can succeed, so the run must end."""
