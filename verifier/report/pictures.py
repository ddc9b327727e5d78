"""Inputs as images."""

import base64
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SHORTEST_SIDE, _SHORTEST_GUESSED_SIDE, _LONGEST_SIDE = 7, 14, 512

Pixels = NDArray[np.float64]


@dataclass(frozen=True)
class Picture:
    label: str
    png: str
    """In base 64."""

    @classmethod
    def of(cls, label: str, shades: Pixels) -> "Picture":
        """`shades` go from 0 to 1, by row, column and channel. A large image is thinned."""
        stride = -(-max(shades.shape[:2]) // _LONGEST_SIDE)
        levels = np.rint(255 * np.nan_to_num(shades[::stride, ::stride]).clip(0, 1)).astype(np.uint8)
        return cls(label, base64.b64encode(_png(levels)).decode())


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
        """None if an input of this shape does not look like an image."""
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

    def pixels(self, values: Any) -> Pixels:
        """By row, column and channel, without a fourth channel."""
        flat = np.asarray(values, dtype=np.float64)
        if self.channels_first:
            return np.moveaxis(flat.reshape(self.channels, self.height, self.width), 0, -1)[..., :3]
        return flat.reshape(self.height, self.width, self.channels)[..., :3]


def shade_range(images: Sequence[Pixels]) -> tuple[float, float]:
    """The values to draw as black and as white: a usual range if the images fit it, and else their own."""
    low, high = float(min(map(np.min, images))), float(max(map(np.max, images)))
    if low >= 0 and (0.25 < high <= 1 or 64 < high <= 255):
        return 0.0, 1.0 if high <= 1 else 255.0
    return low, high


def shaded(image: Pixels, black: float, white: float) -> Pixels:
    return (image / 2 - black / 2) / (white / 2 - black / 2 or 1)


def signed(change: Pixels) -> Pixels:
    """For a change from -1 to 1. One channel goes from blue through white to red, and three stay around grey."""
    if change.shape[-1] > 1:
        return 0.5 + change / 2
    ends = np.where(change > 0, [0.84, 0.25, 0.0], [0.0, 0.45, 0.7])
    shades: Pixels = 1 - np.abs(change) * (1 - ends)
    return shades


def _png(levels: NDArray[np.uint8]) -> bytes:
    """Written here because Pillow is not part of the core install."""
    height, width, channels = levels.shape
    unfiltered = np.pad(levels.reshape(height, -1), ((0, 0), (1, 0)))
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0 if channels == 1 else 2, 0, 0, 0),
        b"IDAT" + zlib.compress(unfiltered.tobytes()),
        b"IEND",
    )
    framed = (
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
