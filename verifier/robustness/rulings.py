"""What a judge says of a batch of pairs."""

from dataclasses import dataclass

from domains.rounding import Array


@dataclass
class Rulings:
    """For each pair. One that is neither `violates` nor `doubtful` is safe."""

    violates: Array
    doubtful: Array
    certain: Array
    """Whether the ruling rests on exact or outward-rounded arithmetic."""
    excess: Array
    """About |y' - y| - k |x' - x|."""
    seconds: float
    """The nominal cost of ruling."""
