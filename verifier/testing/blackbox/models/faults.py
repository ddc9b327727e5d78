"""The ways in which a request to a model can fail. The caller handles each differently."""


class RequestError(Exception):
    """A request to a model failed. The message is one line, and holds no secret."""


class BusyError(RequestError):
    """The model is busy. Nothing is wrong with the samples, which can be sent again later.

    `may_be_refusal` if the same reply could be about a sample after all.
    """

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
    """The model failed, either because of one of the samples or by chance.

    `may_be_starting` if that is also what a gateway does while the model behind it loads.
    """

    def __init__(self, message: str, *, may_be_starting: bool = False) -> None:
        super().__init__(message)
        self.may_be_starting = may_be_starting


class HungError(BrokenError):
    """No answer came in time."""


class RefusedError(RequestError):
    """The model will never take this batch, though it may take a part."""


class MisshapenError(RequestError):
    """The reply has the wrong shape, so its answers cannot be matched to the samples."""


class FatalError(RequestError):
    """No request can succeed."""
