"""Learns a Gaussian proposal for importance sampling of violations, by the cross-entropy method.

The training draws never count toward a verdict. A mean fitted to n draws is off by 1 / sqrt(n) in every direction,
which ruins the importance weights in more than n dimensions. So it is fitted freely along the gradients of
|y' - y| / |x' - x|, and shrunk toward 0 in all other directions.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from domains.norms import DUAL, length
from domains.rounding import TINY, Array
from verifier.costs import priced
from verifier.engine.gradients import Smoothed, aligned
from verifier.probability.proposals import Block, Component
from verifier.search.slopes.question import SlopeQuestion
from verifier.search.slopes.rare.climbing import Resumable

if TYPE_CHECKING:
    from verifier.probability.distributions.latent import Image, Latent

_ELITE = 0.15
_MOST_ROUNDS, _ROUNDS_ON_TARGET = 24, 3
_MOST_DIRECTIONS = 12
_MOST_STARTS = 32
_ROUND_SECONDS = 0.05


class Learned(NamedTuple):
    component: Component
    mass: float
    """An estimate of the probability of the violating pairs that the component reaches."""


class Learner:
    def __init__(
        self, question: SlopeQuestion, latent: "Latent", network: Smoothed, rng: np.random.Generator
    ) -> None:
        self._question, self._latent, self._network, self._rng = question, latent, network, rng
        self._places = latent.middle, latent.step, slice(latent.size - 1, latent.size)
        by_time = network.rows_within(_ROUND_SECONDS / 2, 96, 1000)
        self._count = count = min(by_time, max(96, (1 << 18) // latent.size))
        self._draw_seconds = priced(random_numbers=count * latent.size * (15 + question.law.draw_cost) / 2)

    def nearest(self, temperature: float) -> Resumable[list[Component]]:
        """Return initial Gaussian proposals, each shifted toward the nearest violation of the linearised network."""
        parts = self._question.law.parts
        draws = int(np.clip(2 * parts, self._count, 16 * self._count))
        order = np.resize(self._rng.permutation(parts), draws)
        found: dict[int, tuple[float, Array]] = {}
        for part in np.array_split(order, len(order) // self._count):
            z = self._rng.standard_normal((len(part), self._latent.size))
            with np.errstate(all="ignore"):
                ratios, gradients = self._gradients(self._latent(z, part), temperature)
                distances = (self._question.k - ratios + (gradients * z).sum(axis=1)) / length(gradients, "2")
                means = aligned(gradients, "2") * np.nan_to_num(distances).clip(1.5, 3)[:, None]
            distances = np.nan_to_num(distances, nan=np.inf)
            for row, distance, mean in zip(part.tolist(), distances, means, strict=True):
                if row not in found or distance < found[row][0]:
                    found[row] = distance, mean.copy()
            yield self._network.seconds(2 * len(part)) + self._draw_seconds
        rows = sorted(found, key=lambda row: found[row][0])[:_MOST_STARTS]
        starts = [Component.at(row, found[row][1], self._places) for row in rows]
        if self._latent.middle.stop:
            return starts
        # Around a data row, a step and its opposite are two places to learn.
        return [component for start in starts for component in (start, start.mirrored(self._latent.step))]

    def at(self, midpoint: Array, gradient: Array) -> Component:
        """Return an initial Gaussian over pairs, centred on `midpoint`, with x' - x biased along `gradient`."""
        mean = np.zeros(self._latent.size)
        mean[self._latent.middle] = self._latent.locate(midpoint)
        mean[self._latent.step] = 1.5 * aligned(gradient[None, self._question.law.moving], "2")[0]
        return Component.at(0, mean, self._places)

    def learn(self, component: Component, temperature: float, least: float) -> Resumable[Learned | None]:
        """Fit a Gaussian to the violations by the cross-entropy method. None if their probability seems below `least`.

        While too few draws violate, it is fitted to those that are steepest on a smoothed network. Draws that the input
        distribution would reject are used too, because rejection has little to do with slope.
        """
        question, elite = self._question, int(_ELITE * self._count)
        part = np.full(self._count, component.part)
        masses: list[float] = []
        for turn in range(_MOST_ROUNDS):
            z = component.draw(self._count, self._rng)
            with np.errstate(all="ignore"):
                image = self._latent(z, part)
                logs = image.log_weight - component.log_gain(z) - np.log(question.law.parts * self._count)
                ratios, possible = self._ratios(image, 0.0), np.isfinite(logs)
                hits = (ratios > question.k) & possible
                settled = hits.sum() >= max(10, elite // 8)
                smoothed = self._ratios(image, temperature) if temperature and not settled else ratios
                ranked = np.argsort(-np.where(hits, np.inf, np.where(possible, smoothed, -1)), kind="stable")
                best = ranked[: hits.sum() if settled else min(elite, possible.sum())]
                if len(best) < 4:
                    break
                guides = best[: 2 * elite]
                gradients = self._gradients(self._latent(z[guides], part[guides]), temperature)[1]
            rows = (3 if temperature else 2) * self._count
            yield priced(calls=100) + self._network.seconds(rows) + self._draw_seconds
            mass = float(np.exp(np.logaddexp.reduce(logs[best])))
            # On a plateau the step's direction has no say yet, and a rarer one would only lose probability.
            flat = not settled and 16 * np.median(ratios[best]) < question.k and self._latent.middle.stop > 0
            blocks = (
                Block(block.place, 0 * block.mean)
                if flat and block.place != self._latent.middle
                else _fitted(block, z[best], _tempered(logs[best]), gradients, settled)
                for block in component.blocks
            )
            component = replace(component, blocks=tuple(blocks))
            if settled:
                # While the probability still leaps, the component is on its way to the likeliest violations.
                masses = [mass] if masses and mass > 8 * max(masses) else [*masses, mass]
                if len(masses) == _ROUNDS_ON_TARGET:
                    break
            elif turn >= 2 and not least <= mass <= 2.0**-turn:  # too rare, or getting nowhere
                break
        return Learned(component, float(np.mean(masses))) if masses else None

    def _ratios(self, image: "Image", temperature: float) -> Array:
        before, after = (self._network(end, temperature).outputs for end in image[:2])
        return np.nan_to_num(length(after - before, self._question.norm) / self._lengths(image), posinf=0)

    def _gradients(self, image: "Image", temperature: float) -> tuple[Array, Array]:
        """Return each pair's |y' - y| / |x' - x|, and its gradient in the Gaussian variables that generate the pair."""
        question, lengths = self._question, self._lengths(image)[:, None]
        before, after = (self._network(end, temperature) for end in image[:2])
        jump = after.outputs - before.outputs
        weights = aligned(jump, DUAL[question.norm]) / lengths
        ratios = (weights * jump).sum(axis=1)
        # In the max norm the length hardly varies, and its gradient is a spike on a random input.
        outward = aligned((image.x_prime - image.x) / question.units, DUAL[question.norm]) / question.units
        longer = (question.norm != "inf") * ratios[:, None] / lengths * outward
        gradients = image.pull(longer - before.gradient(weights), after.gradient(weights) - longer)
        return ratios, np.nan_to_num(gradients, posinf=0, neginf=0)

    def _lengths(self, image: "Image") -> Array:
        return length((image.x_prime - image.x) / self._question.units, self._question.norm)


def _tempered(logs: Array) -> Array:
    """Turn log weights into weights that sum to 1, tempered until the effective sample size is a third of the count."""
    for power in 0.7 ** np.arange(40):
        weights: Array = np.exp(power * (logs - logs.max()))
        weights /= weights.sum()
        if 3 / (weights @ weights) >= len(logs):
            break
    return weights


def _fitted(block: Block, z: Array, weights: Array, gradients: Array, settled: bool) -> Block:
    z, noise = z[:, block.place], weights @ weights
    directions, complete = _directions(gradients[:, block.place])
    mean = weights @ z
    # The ratio ignores the other directions, so the distribution of the violating pairs does too.
    if complete:
        mean = directions.T @ (directions @ mean)
    else:
        basis = np.linalg.qr(np.vstack([directions, block.axis]).T)[0]
        kept = basis @ (mean @ basis)
        rest = mean - kept
        # James and Stein's shrinkage, with three deviations of the noise to spare.
        expected = noise * block.across**2 * (len(mean) + 3 * np.sqrt(2 * len(mean)))
        mean = kept + rest * max(0.0, 1 - expected / (rest @ rest + TINY))
    block = replace(block, mean=mean)
    away = z - weights @ z
    on = weights @ (away @ block.axis) ** 2 / (1 - noise + TINY)
    off = (weights @ np.square(away).sum(axis=1) / (1 - noise + TINY) - on) / max(len(mean) - 1, 1)
    # Too narrow a component leaves pairs out, so each deviation gets room for its own error, and more.
    across = np.sqrt(max(off, 0)) * (1 + 2 * np.sqrt(noise / len(mean)) + 1 / len(mean))
    along = 3 * np.sqrt(on) if settled else 2 * block.along
    across = np.clip(across, 1e-9, 1) if len(mean) > 1 else 1.0
    return replace(block, along=float(np.clip(along, 1e-9, 1)), across=float(across))


def _directions(gradients: Array) -> tuple[Array, bool]:
    """Return the principal directions of the gradients, and whether those directions span all the gradients."""
    _, sizes, rows = np.linalg.svd(aligned(gradients, "2"), full_matrices=False)
    rank = int((sizes > 1e-6 * sizes[0] + TINY).sum())
    if 0 < rank <= len(gradients) // 2 and rank < gradients.shape[1]:
        return rows[:rank], True
    strong = int((sizes > sizes[0] / 3 + TINY).sum())
    return rows[: min(strong, _MOST_DIRECTIONS, 1 + len(gradients) // 8)], False
