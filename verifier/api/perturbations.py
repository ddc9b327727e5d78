"""Works out from the arguments of `generate_tests` how far each input may be changed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from frontends.data.dataset import Examples
from frontends.errors import InputError
from frontends.ir import Array
from frontends.network import Network
from verifier.api import examples as given
from verifier.api.requests import checks
from verifier.coverage.space import Extent, Space, Units
from verifier.generation.constraints import CONSTRAINTS, Freedom

_ROWS_AT_ONCE = 256


def space_of(examples: Examples, seeds: Array, units: Units, bounds: Any, network: Network) -> Space:
    image, own = given.image_of(examples, network), Extent.of([seeds])
    extent = own if image is not None else Extent.of(examples.batches(_ROWS_AT_ONCE))
    box = given.bounds_of(bounds, examples, seeds.shape[1], network._levels)
    space = Space.of(examples, units, extent, box, image)
    space.require_inside(own, examples.source)
    return space.like(seeds, extent).taken_by(network)


def allowed_changes(
    space: Space, seeds: Array, constraint: str, max_change: Any, patch: Any, fixed: Array
) -> Freedom:
    if CONSTRAINTS[constraint].for_images and space.image is None:
        raise InputError(
            f"{constraint} changes images, and these inputs do not look like any; use noise or ranges"
        )
    widths = space.ends.upper - space.ends.lower
    reach = np.minimum(_reach(max_change, CONSTRAINTS[constraint].default_share, widths, space.units), widths)
    reach[fixed] = reach[[*space.levels, *(place for group in space.categories for place in group)]] = 0
    if space.dtype.kind == "f" and space.image is not None and reach.max() < space.step.max():
        space = replace(space, step=np.zeros(len(reach)))  # rounding to 8-bit levels would allow no change
    allowed = Freedom(space, reach, _patch(patch, constraint, space))
    room = allowed.room(seeds)
    if not (room.lower < room.upper).any():
        raise InputError(
            "no input can change: each is fixed, has one value in the data, or is a whole number that may move by "
            "less than 1; raise --max-change, or give a range with --bounds"
        )
    return allowed


def _reach(max_change: Any, default_share: float, widths: Array, units: Units) -> Array:
    """Return the largest allowed change of each input, in the data's units."""
    if max_change is None:
        return default_share * widths
    if isinstance(max_change, str) and (share := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", max_change)):
        return float(share[1]) / 100 * widths
    try:
        limits = np.broadcast_to(np.asarray(max_change, np.float64).ravel(), len(widths))
    except (TypeError, ValueError, OverflowError):
        limits = np.full(1, np.nan)
    if not (limits >= 0).all():
        raise InputError(
            f"the largest change must be a number that is not negative, one for each of the {len(widths):,} inputs, "
            "or a share of their ranges such as 10%"
        )
    return np.abs(units.to_data(limits))


def _patch(patch: Any, constraint: str, space: Space) -> tuple[int, int]:
    if constraint != "occlusion" or space.image is None:
        if patch is None:
            return 0, 0
        raise InputError("--patch has no effect without --constraint occlusion; add that, or leave it out")
    sides = space.image.height, space.image.width
    patch = [round(0.3 * side) for side in sides] if patch is None else patch
    if not isinstance(patch, Sequence) or len(patch) != 2:
        raise InputError(f"patch is {patch!r}; it must be a height and a width")
    height = checks.whole_number("the patch's height", patch[0], 1, sides[0])
    return height, checks.whole_number("the patch's width", patch[1], 1, sides[1])
