"""Gathers the evidence for one claim of a certificate, and predicts whether the checker will confirm it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf, log
from typing import Any, NamedTuple

import numpy as np

from frontends.ir import Array
from frontends.stopping import polling
from verifier.certificates.growing import Tree
from verifier.certificates.neurons import NeuronProof, NeuronSearch
from verifier.certificates.semidefinite import SlopeProof, SlopeSearch
from verifier.checker.claims import check_counterexample
from verifier.checker.likely import by_tails
from verifier.checker.noises import Changed, Noisy
from verifier.checker.outcomes import Poll, RefusedError, StoppedError, UndecidedError
from verifier.checker.pieces import BRANCHED, OPEN, Marks
from verifier.checker.properties import Lipschitz
from verifier.checker.question import Question
from verifier.checker.runs import InFile
from verifier.checker.safety import Map
from verifier.costs import priced
from verifier.results import Probability

_FEW_INPUTS = 16  # with more, halving each once takes more pieces than can be bounded
# With up to this many inputs, neurons are split for so many seconds, plus this multiple of the time spent on boxes.
_NEURON_TURNS = ((8, 0.0, 1 / 16), (24, 1.0, 1.0), (inf, inf, 0.0))
_QUICK_SECONDS, _LONG_SECONDS = 1.0, 300.0
_SHORTEST_CHANGES = 1e-6  # about the share of the changes that are lost in the rounding of the outputs
_SPARE = 1e-6  # of eps, which shares must clear it by, since the checker rounds them in its own order
_NEEDED = 7.0  # roughly the log of the martingale value at which the checker's sequential test decides

Limit = Callable[[float], Poll]
"""Takes a fraction of the remaining time, and returns a callback that raises StoppedError once that time is spent."""


class Evidence(NamedTuple):
    nodes: Array
    cases: list[dict[str, Any]]
    shortfall: str | None
    """The reason, as a sentence, if `verify check` is unlikely to confirm the claim."""
    slope: SlopeProof | None = None
    """A proof that the slope is at most k on the whole support, which takes the place of the partition."""
    neurons: Sequence[NeuronProof] = ()
    """A proof for each piece that is safe by splits of neurons."""
    marks: Marks | None = None
    has_shares: bool = False
    """Whether the shares of the open pieces that may and must violate decide the claim."""


def none_for(question: Question, shortfall: str | None = None) -> Evidence:
    return Evidence(np.full(len(question.property.law.lower), OPEN), [], shortfall)


def can_prove_violation(question: Question) -> bool:
    """Whether the checker can bound p from below without sampling."""
    prop = question.property
    return prop.law.is_finite or (prop.has_shares and prop.law.has_shares)


def for_violation(question: Question, counterexample: dict[str, Any], poll: Poll) -> str | None:
    """Runs the checker on a counterexample in advance. Returns its objection as a sentence, or None."""
    try:
        with polling(poll):
            check_counterexample(question, counterexample)
    except StoppedError:
        pass  # the counterexample is complete; only this trial of the check was cut short
    except UndecidedError as reason:
        return str(reason)
    except RefusedError as refusal:
        return f"The checker will find that {refusal}."
    return None


class Gatherer:
    def __init__(self, question: Question, p: Probability, *, wants_proof: bool, needs_proof: bool) -> None:
        self._question, self._prop, self._law = question, question.property, question.property.law
        self._p, self._wants_proof, self._needs_proof = p, wants_proof, needs_proof
        self._dimension = int(self._law.continuous.sum())

    def slope_under_noise(self, limit: Limit) -> SlopeProof | None:
        """Returns a semidefinite bound for normal noise or a change of an image, whose claims have no partition."""
        slopes = SlopeSearch.of(self._prop)
        if slopes is not None and isinstance(self._law, Changed | Noisy) and self._p.upper == 0:
            with suppress(StoppedError), polling(limit(1 / 2)):
                return slopes.until(inf)
        return None

    def without_partition(
        self, tails: Sequence[tuple[int, float]], each: Map, limit: Limit
    ) -> tuple[dict[str, Any], str | None] | None:
        """Returns a claim's fields for tail bounds or for a change of an image, and why they may not be confirmed.

        `tails` lists what the search has proved about each data row or other component. Returns None if the claim needs
        a partition instead. The checker's bounds are slow, so only a few of the tail bounds are tried here.
        """
        eps, law, prop = self._question.eps, self._law, self._prop
        if law.is_finite or prop.is_settled:  # the checker needs no evidence
            return {}, None
        if not prop.has_tails:
            return None
        needs_bounds = self._p.upper <= eps and (
            self._wants_proof or self._sampling_seconds(1.0) > _QUICK_SECONDS
        )
        if isinstance(law, Changed) and needs_bounds:
            is_stuck = isinstance(prop, Lipschitz) and law.dimension == 1 and eps < _SHORTEST_CHANGES
            return {
                "amounts": True
            }, "Its bounds cannot tell the slope of the smallest changes." if is_stuck else None
        if not any(probability for _, probability in tails) or self._p.upper > eps:
            return ({}, self._shortfall(1.0, limit(1))) if isinstance(law, Changed | Noisy) else None
        # A row that the search proved safe in the worst case gets a little of eps, since tail bounds are simpler.
        listed = [[number, probability or eps / 1024 / len(law.lower)] for number, probability in tails]
        left = 0.0 if law.rows is None else 1 - len(listed) / len(law.rows)
        shortfall = self._shortfall(left, limit(1))
        try:
            with suppress(StoppedError), polling(limit(1)):
                if not by_tails(
                    self._question.pooled, listed[-1:] if law.rows is not None else listed, each
                ).roots:
                    shortfall = "The checker's own tail bounds are not as tight as those of the search."
        except UndecidedError as reason:
            shortfall = str(reason)
        return {"tails": listed}, shortfall

    def gather(self, each: Map, limit: Limit) -> Evidence:
        """Returns a claim's evidence: a partition of the inputs into boxes, as many proved safe as is worth the time.

        If the search proved the violation probability to be 0, this first tries to prove every box safe. Otherwise it
        splits until the checker can quickly test the unproved boxes by sampling.
        """
        eps, law = self._question.eps, self._law
        if isinstance(self._prop, InFile):  # no bound applies to the file as it runs
            return none_for(self._question, self._shortfall(1.0, limit(1)))
        tree = None
        if self._p.upper == 0:
            poll = limit(1 if eps == 0 or self._needs_proof else 1 / 2)
            tree = Tree(self._prop, each, poll, hulls=False)
            with suppress(StoppedError), polling(poll):
                if (found := self._prove_everywhere(tree, each)) is not None:
                    return found
        if eps > 0 and (tree is None or (tree.open.size and law.has_cells)):
            tree = Tree(self._prop, each, poll := limit(1), hulls=law.has_cells)
            with suppress(StoppedError), polling(poll):
                if law.has_cells or len(law.lower) > 1:
                    tree.start()
                while law.has_cells and not self._is_enough(tree, tree.strata.mass) and tree.grow():
                    pass
        assert tree is not None
        mass = tree.strata.mass
        if mass > eps and self._is_measured(tree):
            return Evidence(*tree.listed(), None, marks=tree.marks, has_shares=True)
        if tree.open.size and (eps == 0 or mass == 1):
            return none_for(self._question, self._shortfall(1.0, limit(1)))
        return Evidence(*tree.listed(), self._shortfall(mass, limit(1)), marks=tree.marks)

    def _is_measured(self, tree: Tree) -> bool:
        (least, most), eps = tree.measured, self._question.eps
        return tree.has_shares and (most <= eps * (1 - _SPARE) or least > eps * (1 + _SPARE))

    def _prove_everywhere(self, tree: Tree, each: Map) -> Evidence | None:
        """Tries to prove every box safe, by turns with a semidefinite bound or with splits of neurons.

        Returns the evidence of either of those if it ends first.
        """
        slopes, neurons, may_grow = SlopeSearch.of(self._prop), NeuronSearch(self._prop, each), True
        first, share = next(turn[1:] for turn in _NEURON_TURNS if self._dimension <= turn[0])
        must_prove = self._question.eps == 0 or self._needs_proof
        longest = inf if must_prove else max(5 * _QUICK_SECONDS, self._sampling_seconds(1.0))
        if (proofs := neurons.until(min(first, longest))) is None:
            tree.start()
        while proofs is None and tree.open.size and may_grow:
            may_grow = not self._is_enough(tree, inf) and tree.grow()
            seconds = _QUICK_SECONDS + 4 * tree.spent if may_grow else inf
            if tree.open.size and slopes is not None and (found := slopes.until(seconds)) is not None:
                return none_for(self._question)._replace(slope=found)
            if tree.open.size:
                proofs = neurons.until(min(first + share * tree.spent if may_grow else inf, longest))
        return None if proofs is None else Evidence(np.full(len(proofs), BRANCHED), [], None, neurons=proofs)

    def _is_enough(self, tree: Tree, mass: float) -> bool:
        """Whether to stop splitting: the unproved boxes' probability `mass` is <= eps, or sampling promises more."""
        if mass <= self._question.eps or self._is_measured(tree):
            return True
        if self._question.eps == 0 or self._needs_proof:
            return False
        if self._dimension > _FEW_INPUTS:
            return True
        sampling = self._sampling_seconds(min(mass, 1.0))
        least_effort = 5 * _QUICK_SECONDS if self._wants_proof else 0
        return sampling < max(tree.spent, _QUICK_SECONDS) and tree.spent >= least_effort

    def _sampling_seconds(self, mass: float) -> float:
        """Estimates the seconds that the checker needs to sample unproved boxes of total probability `mass`.

        It relies on the search's estimate of the violation probability.
        """
        eps, graph = self._question.eps, self._prop.graph
        p = min(self._p.upper / 2 if self._p.estimate is None else self._p.estimate, mass)
        divergence = eps - p + (p * log(p / eps) if p else 0)
        pair_seconds = priced(
            random_numbers=5 * graph.input_size,
            multiply_adds=5 * graph.operations,
            entries=15 * graph.entries,
        )
        if isinstance(self._prop, InFile):
            pair_seconds += 2 * priced(**self._prop.network._runtime.work_alone)
        return _NEEDED / max(divergence, eps / 1000) * mass * pair_seconds * self._prop.runs

    def _shortfall(self, mass: float, poll: Poll) -> str | None:
        eps = self._question.eps
        if mass <= eps:
            return None
        if eps == 0 or self._needs_proof:
            return "The checker's simpler bounds gave no proof in the time allowed. More time may help."
        try:
            with polling(poll):
                self._law.draw(np.zeros(1, int), 1, np.random.default_rng(0), poll)
        except StoppedError:
            pass
        except UndecidedError as reason:
            return str(reason)
        if (seconds := self._sampling_seconds(mass)) > 2 * _LONG_SECONDS:
            return f"Its fresh samples would take about {float(f'{seconds:.1g}'):,.0f} seconds of one core."
        return None
