"""Records how the bounds on the violation probability change during a search."""

from verifier.results import Moment, Probability

_MOST = 256


class History:
    """A time series of the bounds on the violation probability. Older entries are thinned out to limit its length."""

    def __init__(self) -> None:
        self.moments: list[Moment] = []
        self._spacing = 0.0

    def add(self, seconds: float, probability: Probability) -> None:
        if len(self.moments) > 1 and self.moments[-1].seconds - self.moments[-2].seconds < self._spacing:
            self.moments.pop()
        self.moments.append(Moment(seconds, probability))
        if len(self.moments) > _MOST:
            self.moments, self._spacing = self.moments[::2], 2 * seconds / _MOST
