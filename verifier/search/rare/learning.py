"""Learns a Gaussian proposal for importance sampling of violations, by the cross-entropy method.

The training draws never count toward a verdict. A mean fitted to n draws is off by 1 / sqrt(n) in every direction,
which ruins the importance weights in more than n dimensions. So it is fitted freely along the gradients of the
pairs' scores, and shrunk toward 0 in all other directions.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from domains.norms import length
from domains.rounding import TINY, Array
from verifier.costs import priced
from verifier.engine.gradients import aligned
from verifier.probability.proposals import Block, Component
from verifier.search.question import Question
from verifier.search.rare.guide import Guide, Resumable

if TYPE_CHECKING:
    from verifier.probability.distributions.latent import Image, Latent

_ELITE = 0.15
_MOST_ROUNDS, _ROUNDS_ON_TARGET = 24, 3
_MOST_DIRECTIONS = 12
_MOST_STARTS = 32
_FAR, _FEWEST_FAR = 1.0, 4  # a distance in standard deviations, and a number of coordinates
_MOVES = 8
_ALIKE = 0.8  # the cosine above which two directions lead to the same violations
_ROUND_SECONDS = 0.05


class Learned(NamedTuple):
    component: Component
    mass: float
    """An estimate of the probability of the violating pairs that the component reaches."""


class Learner:
    def __init__(self, question: Question, latent: "Latent", guide: Guide, rng: np.random.Generator) -> None:
        self._question, self.latent, self._guide, self._rng = question, latent, guide, rng
        self._network = network = guide.network
        self._tried: list[tuple[int, Array]] = []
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
            z = self._rng.standard_normal((len(part), self.latent.size))
            with np.errstate(all="ignore"):
                scores, gradients = self._guide.gradients(self.latent(z, part), temperature)
                distances = (self._guide.level - scores + (gradients * z).sum(axis=1)) / length(
                    gradients, "2"
                )
                means = aligned(gradients, "2") * np.nan_to_num(distances).clip(1.5, 3)[:, None]
            distances = np.nan_to_num(distances, nan=np.inf)
            for row, distance, mean in zip(part.tolist(), distances, means, strict=True):
                if row not in found or distance < found[row][0]:
                    found[row] = distance, mean.copy()
            yield self._network.seconds(2 * len(part)) + self._draw_seconds
        rows = sorted(found, key=lambda row: found[row][0])[:_MOST_STARTS]
        return [Component.at(row, found[row][1], self._places) for row in rows]

    def design_points(self, temperature: float) -> Resumable[list[Component]]:
        """Return initial Gaussians at the likeliest points of separate violating regions, except those tried before.

        As in the inverse first-order reliability method, each of many points climbs the score on a sphere so far out
        that a half-space beyond it is negligible. Each starts with its own noise, which sends it to its own peak.
        """
        rows = (
            [start.part for start in (yield from self.nearest(temperature))]
            if self._question.law.parts > 1
            else [0]
        )
        part = np.resize(rows[: self._count // 4], self._count)
        noise = self._rng.standard_normal((self._count, self.latent.size))
        radius = float(np.sqrt(2 * np.log(1 / self._question.eps)))

        def image(axes: Array, distance: float, noise: Array) -> "Image":
            return self.latent(noise + axes * (distance - (noise * axes).sum(axis=1, keepdims=True)), part)

        axes = np.zeros(noise.shape)
        for move, cooled in enumerate(np.geomspace(temperature, 0.01, _MOVES)):
            with np.errstate(all="ignore"):
                fading = noise * max(0.0, 1 - 2 * move / _MOVES)
                scores, gradients = self._guide.gradients(image(axes, radius, fading), cooled)
            axes = aligned(
                axes * move / 3 + aligned(gradients, "2"), "2"
            )  # ever shorter moves, lest they oscillate
            yield self._network.seconds(2 * self._count) + self._draw_seconds
        distances = np.full(self._count, np.inf)
        for distance in np.linspace(radius, radius / 4, _MOVES):
            with np.errstate(all="ignore"):
                distances[self._guide.scores(image(axes, distance, noise), 0.0) > self._guide.level] = (
                    distance
                )
            yield self._network.seconds(self._count) + self._draw_seconds
        starts = []
        for n in np.lexsort((-np.nan_to_num(scores), distances)):
            if not any(row == part[n] and axis @ axes[n] > _ALIKE for row, axis in self._tried):
                self._tried.append((part[n], axes[n]))
                starts.append(Component.at(int(part[n]), axes[n] * min(distances[n], radius), self._places))
        if not starts:  # all have had their turn, and may have been unlucky
            self._tried.clear()
        return starts

    def at(self, midpoint: Array, gradient: Array) -> Component:
        """Return an initial Gaussian over pairs, centred on `midpoint`, with x' - x biased along `gradient`."""
        mean = np.zeros(self.latent.size)
        mean[self.latent.middle] = self.latent.locate(midpoint)
        mean[self.latent.step] = 1.5 * aligned(gradient[None, self._question.law.moving], "2")[0]
        return Component.at(0, mean, self._places)

    def learn(self, component: Component, temperature: float, least: float) -> Resumable[Learned | None]:
        """Fit a Gaussian to the violations by the cross-entropy method. None if their probability seems below `least`.

        While too few draws violate, it is fitted to those that score most on a smoothed network. Draws that the input
        distribution would reject are used too, because rejection has little to do with the score.
        """
        question, elite = self._question, int(_ELITE * self._count)
        part = np.full(self._count, component.part)
        masses: list[float] = []
        for turn in range(_MOST_ROUNDS):
            z = component.draw(self._count, self._rng)
            with np.errstate(all="ignore"):
                image = self.latent(z, part)
                logs = image.log_weight - component.log_gain(z) - np.log(question.law.parts * self._count)
                scores, possible = self._guide.scores(image, 0.0), np.isfinite(logs)
                hits = (scores > self._guide.level) & possible
                settled = hits.sum() >= max(10, elite // 8)
                smoothed = self._guide.scores(image, temperature) if temperature and not settled else scores
                ranked = np.argsort(
                    -np.where(hits, np.inf, np.where(possible, smoothed, -np.inf)), kind="stable"
                )
                best = ranked[: hits.sum() if settled else min(elite, possible.sum())]
                if len(best) < 4:
                    break
                guides = best[: 2 * elite]
                gradients = self._guide.gradients(self.latent(z[guides], part[guides]), temperature)[1]
            rows = (3 if temperature else 2) * self._count
            yield priced(calls=100) + self._network.seconds(rows) + self._draw_seconds
            mass = float(np.exp(np.logaddexp.reduce(logs[best])))
            # On a plateau the step's direction has no say yet, and a rarer one would only lose probability.
            flat = not settled and self._guide.is_flat(scores[best])
            blocks = (
                Block(block.place, 0 * block.mean)
                if flat and block.place != self.latent.middle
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
    # The score ignores the other directions, so the distribution of the violating pairs does too.
    if complete:
        mean = directions.T @ (directions @ mean)
    else:
        basis = np.linalg.qr(np.vstack([directions, block.axis]).T)[0]
        kept = basis @ (mean @ basis)
        rest = mean - kept
        # James and Stein's shrinkage, with three deviations of the noise to spare.
        expected = noise * block.across**2 * (len(mean) + 3 * np.sqrt(2 * len(mean)))
        mean = kept + rest * max(0.0, 1 - expected / (rest @ rest + TINY))
    away = z - weights @ z
    block = replace(block, mean=mean, scales=_squeezed(mean, away, weights) if settled else 1.0)
    away = away / block.scales
    on = weights @ (away @ block.axis) ** 2 / (1 - noise + TINY)
    off = (weights @ np.square(away).sum(axis=1) / (1 - noise + TINY) - on) / max(len(mean) - 1, 1)
    # Too narrow a component leaves pairs out, so each deviation gets room for its own error, and more.
    across = np.sqrt(max(off, 0)) * (1 + 2 * np.sqrt(noise / len(mean)) + 1 / len(mean))
    along = 3 * np.sqrt(on) if settled else 2 * block.along
    across = np.clip(across, 1e-9, 1) if len(mean) > 1 else 1.0
    return replace(block, along=float(np.clip(along, 1e-9, 1)), across=float(across))


def _squeezed(mean: Array, away: Array, weights: Array) -> Array | float:
    """Return a narrower scale for the few coordinates that are far from 0, if violations clearly vary less in them.

    That happens where bounded inputs must all be near their ends. The spread along the mean is fitted separately.
    """
    is_far = np.abs(mean) > _FAR
    if not _FEWEST_FAR <= is_far.sum() < len(mean) / 2:
        return 1.0
    axis = aligned(mean[None], "2")[0]
    variances = weights @ np.square(away - np.outer(away @ axis, axis)) / (1 - axis**2)
    ratio = np.sqrt(variances[is_far].mean() / variances[~is_far].mean())
    return np.where(is_far, max(ratio, 0.3), 1.0) if ratio < 0.85 else 1.0


def _directions(gradients: Array) -> tuple[Array, bool]:
    """Return the principal directions of the gradients, and whether those directions span all the gradients."""
    _, sizes, rows = np.linalg.svd(aligned(gradients, "2"), full_matrices=False)
    rank = int((sizes > 1e-6 * sizes[0] + TINY).sum())
    if 0 < rank <= len(gradients) // 2 and rank < gradients.shape[1]:
        return rows[:rank], True
    strong = int((sizes > sizes[0] / 3 + TINY).sum())
    return rows[: min(strong, _MOST_DIRECTIONS, 1 + len(gradients) // 8)], False
