"""The bounds of a search over time."""

from verifier.results import Moment, Probability

_MOST = 256


class History:
    """Records the bounds on p over time: the latest, and earlier ones thinned out whenever there are too many."""

    def __init__(self) -> None:
        self.moments: list[Moment] = []
        self._spacing = 0.0

    def add(self, seconds: float, probability: Probability) -> None:
        if len(self.moments) > 1 and self.moments[-1].seconds - self.moments[-2].seconds < self._spacing:
            self.moments.pop()
        self.moments.append(Moment(seconds, probability))
        if len(self.moments) > _MOST:
            self.moments, self._spacing = self.moments[::2], 2 * seconds / _MOST
