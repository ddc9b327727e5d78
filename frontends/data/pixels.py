"""Detects whether inputs are images, and the layout of their pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SHORTEST_SIDE, _SHORTEST_GUESSED_SIDE = 7, 14

Pixels = NDArray[np.float64]


@dataclass(frozen=True)
class ImageLayout:
    height: int
    width: int
    channels: int = 1
    channels_first: bool = False
    guessed: bool = False
    """Whether the input is flat, and only its size suggests a square."""

    @classmethod
    def of(cls, shape: Sequence[int]) -> "ImageLayout | None":
        """Return the image layout that an input shape suggests, or None if it does not look like an image."""
        match [length for length in shape if length != 1]:
            case [size] if isqrt(size) ** 2 == size and isqrt(size) >= _SHORTEST_GUESSED_SIDE:
                return cls(isqrt(size), isqrt(size), guessed=True)
            case [height, width] if min(height, width) >= _SHORTEST_SIDE:
                return cls(height, width)
            case [3 | 4 as channels, height, width] if min(height, width) >= _SHORTEST_SIDE:
                return cls(height, width, channels, channels_first=True)
            case [height, width, 3 | 4 as channels] if min(height, width) >= _SHORTEST_SIDE:
                return cls(height, width, channels)
        return None

    @property
    def size(self) -> int:
        return prod((self.height, self.width, self.channels))

    @property
    def places(self) -> NDArray[np.intp]:
        """An array of shape (height, width, channels) that holds each pixel's index in the model's flat input."""
        if self.channels_first:
            return np.moveaxis(np.arange(self.size).reshape(self.channels, self.height, self.width), 0, -1)
        return np.arange(self.size).reshape(self.height, self.width, self.channels)

    def pixels(self, values: Any) -> Pixels:
        """Arrange flat values by row, column and channel, dropping any alpha channel."""
        return np.asarray(values, dtype=np.float64).ravel()[self.places[..., :3]]


def shade_range(images: Sequence[Pixels]) -> tuple[float, float]:
    """Return the values to draw as black and white: 0 to 1 or 0 to 255 if the images fit, else their extremes."""
    low, high = float(min(map(np.min, images))), float(max(map(np.max, images)))
    if low >= 0 and (0.25 < high <= 1 or 64 < high <= 255):
        return 0.0, 1.0 if high <= 1 else 255.0
    return low, high
