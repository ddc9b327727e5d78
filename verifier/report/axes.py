"""The axes of a plot: they map a value to a position in percent, and choose the ticks."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor, isfinite, log10

from verifier.report.wording import figures

_LONG_LABEL = 7
_ZERO_GAP = 9.0


@dataclass(frozen=True)
class Linear:
    label: str
    low: float
    high: float

    @classmethod
    def around(cls, label: str, values: Iterable[float], margin: float = 0.04) -> "Linear":
        finite = [float(value) for value in values if isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        room = (2 * margin * (high / 2 - low / 2)) if low < high else abs(low) / 10 or 1.0
        ends = low - room, high + room
        return cls(label, *(ends if all(map(isfinite, ends)) else (low, high)))

    def place(self, value: float) -> float:
        width = self.high / 2 - self.low / 2  # halves cannot overflow
        return _clipped((value / 2 - self.low / 2) / width * 100) if width > 0 else 50.0

    def ticks(self) -> list[tuple[float, str]]:
        low, high = Fraction(figures.exact(self.low)), Fraction(figures.exact(self.high))
        if low >= high:
            return [(50.0, figures.exact(self.low))]
        width = high - low
        unit = Fraction(10) ** (floor(log10(width.numerator) - log10(width.denominator)) - 1)
        step = next(size * unit for size in (1, 2, 5, 10, 20, 50) if width < 6 * size * unit)
        values = [float(count * step) for count in range(ceil(low / step), floor(high / step) + 1)]
        ticks = [(self.place(value), _short(value)) for value in values]
        crowded = len(ticks) > 3 and max(len(label) for _, label in ticks) > _LONG_LABEL
        return ticks[::2] if crowded else ticks


@dataclass(frozen=True)
class Logarithmic:
    """A log axis from 10 ** `first` to 10 ** `last`. `zero` adds a tick "0" for values below that range."""

    label: str
    first: int
    last: int
    zero: bool = False

    @classmethod
    def around(cls, label: str, values: Iterable[float], zero: bool = False) -> "Logarithmic":
        powers = [log10(value) for value in values if value > 0 and isfinite(value)] or [0.0]
        last = ceil(max(powers))
        return cls(label, min(floor(min(powers)), last - 1), last, zero)

    def place(self, value: float) -> float:
        return self._of_power(log10(value)) if value > 0 and log10(value) >= self.first else 0.0

    def ticks(self) -> list[tuple[float, str]]:
        powers = range(self.last, self.first - 1, -ceil((self.last - self.first) / 6))
        labels = {power: f"{10**power:g}" if -3 <= power <= 3 else f"1e{power}" for power in powers}
        return [(self._of_power(power), label) for power, label in labels.items()] + [(0.0, "0")] * self.zero

    def _of_power(self, power: float) -> float:
        gap = _ZERO_GAP * self.zero
        return _clipped(gap + (100 - gap) * (power - self.first) / (self.last - self.first))


Axis = Linear | Logarithmic


def _clipped(percent: float) -> float:
    return round(min(max(percent, 0.0), 100.0), 2)


def _short(value: float) -> str:
    brief = f"{value:g}"
    return brief if float(brief) == value else figures.exact(value)
