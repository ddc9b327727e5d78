"""Back-substitution, compiled: bounds an affine function by replacing each unstable ReLU, last first, with a line."""

from domains.rounding import TINY
from verifier.engine.kernels.compiler import HUGE, compiled
from verifier.engine.kernels.folding import (
    ERROR,
    GAP,
    HIGH,
    LOW,
    LOWER,
    LOWER_SLOPE,
    MIDDLE,
    SPREAD,
    TWIN_LOWER,
    TWIN_UPPER,
    UNSTABLE,
    UPPER,
    UPPER_SLOPE,
    VALUE_ERROR,
    VALUE_SIZE,
    VECTOR,
    State,
    phase_of,
)


@compiled
def relax(i: int, fresh: int, count: int, slack: float, state: State) -> None:
    """Store the pre-activation and the linear relaxation of unstable ReLU i, which becomes variable number `fresh`."""
    sums, ranges, symbols = state.sums, state.ranges, state.symbols
    low, high = ranges[LOWER, i], ranges[UPPER, i]
    in_value = ranges[VALUE_ERROR, i] + slack * ranges[VALUE_SIZE, i]
    for symbol in range(fresh):
        state.arguments[fresh, symbol] = sums[symbol, i] if symbol < count else 0.0
    # Any slope at or above high / (high - low) bounds the ReLU from above.
    symbols[fresh, UPPER_SLOPE] = (1 + slack) * high / (high - low) + TINY
    symbols[fresh, LOWER_SLOPE] = 1.0 if high > -low else 0.0
    symbols[fresh, LOW], symbols[fresh, ERROR] = low, in_value - slack * low
    symbols[fresh, HIGH], symbols[fresh, GAP] = 0.0, symbols[fresh, UPPER_SLOPE] * -low


@compiled
def relax_change(i: int, fresh: int, count: int, slack: float, state: State) -> None:
    """As `relax`, for a neuron that is relu(a + d) - relu(a), given its argument d. That lies between 0 and d.

    So it is below the chord of max(d, 0) and above that of min(d, 0). The range of d is widened to hold 0.
    """
    ranges, symbols = state.ranges, state.symbols
    low, high = min(ranges[LOWER, i], -TINY), max(ranges[UPPER, i], TINY)
    ranges[LOWER, i], ranges[UPPER, i] = low, high
    relax(i, fresh, count, slack, state)
    symbols[fresh, LOWER_SLOPE] = (1 + slack) * -low / (high - low) + TINY
    symbols[fresh, HIGH], symbols[fresh, GAP] = high, max(high, -low)
    symbols[fresh, ERROR] += slack * high


@compiled
def tighten(width: int, count: int, inputs: int, slack: float, state: State) -> int:
    """Tighten the bounds of a layer's unstable ReLUs by back-substitution. Return the multiply-adds used.

    For each ReLU that stays unstable, a row of `state.pulls` gets each input's share in the width of its range.
    """
    ranges, symbols, sides, open_ = state.ranges, state.symbols, state.sides, state.open_
    pulls, opened = state.pulls, 0
    for i in range(width):
        if (
            phase_of(ranges[LOWER, i], ranges[UPPER, i], ranges[TWIN_LOWER, i], ranges[TWIN_UPPER, i])
            == UNSTABLE
        ):
            open_[opened] = i
            opened += 1
    work, extra, fresh = substitute(opened, count, inputs, slack, state), count, count
    for o in range(opened):
        i, above, below = open_[o], sides[extra, 2 * o], sides[extra, 2 * o + 1]
        if -HUGE < above < ranges[UPPER, i]:
            ranges[UPPER, i] = above
        if -HUGE < below < -ranges[LOWER, i]:
            ranges[LOWER, i] = -below
        phase = phase_of(ranges[LOWER, i], ranges[UPPER, i], ranges[TWIN_LOWER, i], ranges[TWIN_UPPER, i])
        if phase == UNSTABLE and fresh < len(pulls):
            total = TINY
            for s in range(1, 1 + inputs):
                total += (abs(sides[s, 2 * o]) + abs(sides[s, 2 * o + 1])) * symbols[s, SPREAD]
            for s in range(1, 1 + inputs):
                pulls[fresh, s - 1] = (
                    (abs(sides[s, 2 * o]) + abs(sides[s, 2 * o + 1])) * symbols[s, SPREAD] / total
                )
            fresh += 1
    return work


@compiled
def substitute(opened: int, count: int, inputs: int, slack: float, state: State) -> int:
    """Bound the neurons in `state.open_` and their negations from above by back-substitution. Return multiply-adds.

    Each column of `state.sides` is then a linear bound in the inputs, with its maximum on the box in row `count`.
    """
    ranges, symbols, sides, open_ = state.ranges, state.symbols, state.sides, state.open_
    lanes, extra, factor = 2 * opened, count, count + 1  # two spare rows of `sides`
    for o in range(opened):
        i = open_[o]
        for symbol in range(count):
            sides[symbol, 2 * o], sides[symbol, 2 * o + 1] = state.sums[symbol, i], -state.sums[symbol, i]
        error = ranges[VALUE_ERROR, i] + slack * ranges[VALUE_SIZE, i]
        sides[extra, 2 * o] = sides[extra, 2 * o + 1] = error
    for symbol in range(count - 1, inputs, -1):
        upper, lower = symbols[symbol, UPPER_SLOPE], symbols[symbol, LOWER_SLOPE]
        depth, height, error = -symbols[symbol, LOW], symbols[symbol, HIGH], symbols[symbol, ERROR]
        for lane in range(lanes):
            rising, falling = max(sides[symbol, lane], 0.0) * upper, min(sides[symbol, lane], 0.0) * lower
            sides[factor, lane] = rising + falling
            sides[extra, lane] += rising * depth - falling * height + (rising - falling) * error
        for earlier in range(symbol):
            coefficient = state.arguments[symbol, earlier]
            if coefficient != 0:
                for lane in range(lanes):
                    sides[earlier, lane] += sides[factor, lane] * coefficient
    for lane in range(lanes):
        sides[extra, lane] = (1 + slack) * sides[extra, lane] + TINY
    for symbol in range(1 + inputs):
        middle, spread = symbols[symbol, MIDDLE], symbols[symbol, SPREAD]
        for lane in range(lanes):
            sides[extra, lane] += sides[symbol, lane] * middle + abs(sides[symbol, lane]) * spread
    return (lanes + VECTOR) * (count - inputs) * (count + inputs) // 2
