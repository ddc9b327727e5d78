"""Chooses what a verdict is about: the network in real arithmetic, or the ONNX file as onnxruntime runs it.

With `--arithmetic auto`, a property holds if it holds in real arithmetic and test runs in onnxruntime do not refute it.
A network that cannot be bounded is only sampled, in onnxruntime. With `--arithmetic real`, only real arithmetic counts.
`deployed.py` has `--arithmetic deployed`.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from frontends.ir import Forest, Graph
from frontends.ir.definedness import is_guarded
from frontends.stopping import overtime
from verifier.costs import priced
from verifier.engine.clock import Clock, StoppedError
from verifier.engine.crown.bounds import overhead_seconds
from verifier.engine.evaluation import has_inner_curves
from verifier.results import NOTHING_KNOWN, Counterexample, Probability, Stop
from verifier.search.deployed import Search, decide_deployed, extended
from verifier.search.loop import Outcome, Supervisor, before_search, search
from verifier.search.partition import Draws
from verifier.search.question import Question
from verifier.search.replay import Replayer
from verifier.search.settings import Settings
from verifier.search.state import State
from verifier.search.verdict import CurrentVerdict
from verifier.search.violation_check import CheckResults

_FILE_ALPHA = 1 / 16  # the share of alpha for each of at most two searches on the file, beside the real one
_FEWEST_DOUBTS = 16
_OVERTIME = 0.5
_STAKE = 1 / 4  # the share of the time for sampling the file that proofs get first
_NOTICEABLE = 0.5  # seconds of sampling trees in the file, below which a slower way costs the user nothing
_DEEP = 400  # steps. With more, the Python in one CROWN analysis takes seconds.
_ATTACK_SECONDS = 0.01, 1.0  # the least and the most, for the attack on the file that precedes a search
_HOPE = 1 / 4  # the share of the time limit that bounds get, where neither function can be sampled in time

TOO_DEEP = "Bounds on the rounding of float64 are too wide to judge the real function on these inputs"
_QUICKER = (
    "This model is quicker to sample as the file runs, so the verdict is about the file. "
    "`--arithmetic real` asks about the real function."
)
_NO_SEARCH = "Leave out `--arithmetic real` to sample the file as it runs."


def decide(question: Question, settings: Settings, clock: Clock, run: Search = search) -> Outcome:
    """Decide a property in real arithmetic, in onnxruntime or in both, as `settings` says. `run` makes each search."""
    if settings.arithmetic == "deployed":
        return decide_deployed(question, settings, clock, run)
    network = question.network
    if why := unenclosed(question, None):
        return _without_enclosures(question, settings, clock, run, why)
    note = question.file_first(settings.needs_proof) if question.can_sample_file else None
    if settings.arithmetic == "auto" and note is not None:
        outcome = run(replace(question, on_file=True), settings, clock, Supervisor())
        return _noted(outcome, note) if note else outcome
    replayer, graph = Replayer(question, settings, clock), network._graph
    assert graph is not None
    replays = settings.arithmetic == "auto" and network._runtime.is_exact_copy
    try:
        replayer.start() if replays else replayer.check_reading()
        if replays and question.eps == 0 and settings.method == "auto" and has_inner_curves(graph):
            # The real function may be undefined somewhere, or too slow to judge, and no search of it would then end.
            replayer.attack_first(float(np.clip(overhead_seconds(graph) / 4, *_ATTACK_SECONDS)))
        is_shown = replayer.must_measure and question.eps == 0 and is_deep(graph)
        rounding_first = replays and not replayer.misreading and (is_shown or replayer.blames_rounding)
    except StoppedError as stop:
        return before_search(stop.reason, settings, clock, "the replay on the file")
    if why := unenclosed(question, replayer):
        return _without_enclosures(question, settings, clock, run, why)
    if replays:
        return _Replayed(question, settings, clock, run, replayer).outcome(rounding_first)
    outcome = run(question, settings, clock, Supervisor())
    cannot = "onnxruntime has no kernels for the file's own types, so there is no replay."
    return outcome if settings.arithmetic == "real" else _noted(outcome, cannot)


def is_deep(graph: Graph) -> bool:
    """Whether the graph has so many steps, as a long recurrence has, that every pass through it is slow."""
    return len(graph.steps) > _DEEP


def unenclosed(question: Question, replayer: Replayer | None) -> str | None:
    """Return why the parsed graph (the IR) cannot stand in for the ONNX file, or None if no reason is known."""
    if unsupported := question.network._unsupported:
        return f"The model is outside the IR ({'; '.join(unsupported)})"
    if question.unbounded:
        return question.unbounded
    if replayer is not None and replayer.misreading:
        return f"On these inputs onnxruntime computes another function than the IR ({replayer.misreading})"
    return None


def _without_enclosures(
    question: Question, settings: Settings, clock: Clock, run: Search, why: str
) -> Outcome:
    if settings.arithmetic == "real":
        outcome = before_search("exhausted", settings, clock)
        return replace(outcome, notes=(f"{why}, so nothing can be said of the real function. {_NO_SEARCH}",))
    return _noted(run(replace(question, on_file=True), settings, clock, Supervisor()), _sampled(why))


def _sampled(why: str) -> str:
    return f"{why}, so the file is sampled as it runs, and no bound applies."


def _noted(outcome: Outcome, note: str) -> Outcome:
    return replace(outcome, notes=(note, *outcome.notes))


class _Replayed(Supervisor):
    """Decides a property for the network in real arithmetic, then cross-checks that by test runs in onnxruntime."""

    def __init__(
        self, question: Question, settings: Settings, clock: Clock, run: Search, replayer: Replayer
    ) -> None:
        self._question, self._settings, self._clock, self._run = question, settings, clock, run
        self._replayer = replayer
        self._state: State | None = None
        self._file: Outcome | None = None
        self._lost: str | None = None
        """Why the search on the real function was given up for a sample of the file, if it was."""

    def outcome(self, rounding_first: bool) -> Outcome:
        """Verify the property in real arithmetic, then look for violations of it in onnxruntime.

        If `rounding_first`, rounding has already caused violations in onnxruntime. The model is then sampled there
        first, and is verified in real arithmetic only if the property holds in onnxruntime.
        """
        replayer = self._replayer
        if self._is_too_deep_to_start:
            return _noted(self._on_file(), _QUICKER)
        if rounding_first and self._on_file().reached.verdict != "holds":
            return self._of_file(self._on_file())
        real = self._run(self._question, self._settings.with_alpha(1 - 2 * _FILE_ALPHA), self._clock, self)
        if self._lost:
            return _noted(self._on_file(), self._lost)
        holds, is_worst_case = real.reached.verdict == "holds", self._question.eps == 0
        covers = False
        if self._state is not None and (holds or (is_worst_case and real.reached.verdict == "unknown")):
            try:
                replayer.complete(self._state)
            except StoppedError as stop:
                if holds and not replayer.must_measure:
                    return self._unreplayed(real, stop.reason)
            else:
                with suppress(StoppedError):
                    covers = self._covers_deployed(self._state)
                    replayer.finish(self._state)
            if why := unenclosed(self._question, replayer):
                return _noted(self._on_file(), _sampled(why))
            if replayer.must_measure and self._on_file().reached.verdict != "holds":
                return self._of_file(self._on_file(), real)
            if (cells := replayer.violating_cells) is not None and self._file is None:
                found = self._search_file(cells)
                if found.reached.verdict != "holds":
                    # The cells hold all of the real function's violations, but maybe not all of the file's.
                    lower = found.reached.probability.lower
                    bounded = found.reached._replace(probability=Probability(lower, None, 1.0))
                    return self._of_file(replace(found, reached=bounded, history=()), real)
        summary = replayer.summary
        if self._file is not None:
            work = self._file.work
            summary = replace(
                summary, draws=summary.draws + work.samples, violations=summary.violations + work.violations
            )
        work = replace(real.work, seconds=self._clock.elapsed)
        return replace(real, replay=summary, work=work, covers_deployed=covers and not summary.violations)

    def _unreplayed(self, real: Outcome, stopped: Stop) -> Outcome:
        note = (
            "The property holds for the real function, but the replay on the file was cut short. Allow more time, "
            "or ask about the real function alone with `--arithmetic real`."
        )
        unsettled = CurrentVerdict("unknown", None, NOTHING_KNOWN)
        work = replace(real.work, seconds=self._clock.elapsed)
        return replace(real, reached=unsettled, stopped=stopped, notes=(note,), work=work, history=())

    def start(self, state: State) -> None:
        self._state = state
        if self._question.eps == 0 and self._settings.method == "auto":
            state.witnesses.offer(*self._replayer.violating_pairs, drawn=True)

    def ends(self, state: State) -> bool:
        if self._question.eps == 0:
            # A candidate that rounding leaves in doubt for the real function may well violate in the file.
            if state.witnesses.has_doubts:
                self._replayer.try_near_misses(state)
            return self._replayer.must_measure and state.witnesses.has_doubts
        if not self._settings.needs_proof:
            self._lost = _sampled(TOO_DEEP) if self._cannot_enclose(state) else self._slower_than_file(state)
        return self._lost is not None

    @property
    def _file_seconds(self) -> float:
        """Estimate how long the file must be sampled to show that the property holds."""
        if not self._question.can_sample_file:
            return np.inf
        return 5 / self._question.eps * priced(**self._question.network._runtime.work_in_batch)

    @property
    def _is_too_deep_to_start(self) -> bool:
        """Whether sampling the file is quicker than the first bounds on the real function would be."""
        graph, settings = self._question.graph, self._settings
        if graph is None or not is_deep(graph) or not self._question.eps or settings.needs_proof:
            return False
        return self._file_seconds < min(overhead_seconds(graph), self._clock.timeout)

    def _slower_than_file(self, state: State) -> str | None:
        """Return a note if samples of the real function are slow beside the file's, and proofs have had their turn."""
        needed, spent = self._file_seconds, state.spent + state.sampler.spent
        if not (spent > _STAKE * needed and needed < self._clock.timeout):
            return None
        if needed > _NOTICEABLE and self._has_pairs_on_trees:
            return _QUICKER
        is_vague = state.check.evaluator.is_vague
        is_slow = is_vague and state.sampler.seconds_to_settle(state.partition.strata) > needed / _STAKE
        return _QUICKER if is_slow else None

    @cached_property
    def _has_pairs_on_trees(self) -> bool:
        """onnxruntime walks trees several times as fast as NumPy. Single inputs are left to bounds, which suit them."""
        graph = self._question.graph
        nodes = (step.node for step in graph.steps) if graph and self._question.law.moving.any() else ()
        return any(isinstance(node, Forest) and not node.is_table for node in nodes)

    def _cannot_enclose(self, state: State) -> bool:
        """Whether rounding error leaves so many sampled pairs undecided that sampling should move to onnxruntime."""
        sampler, eps = state.sampler, self._question.eps
        if sampler.doubtful < _FEWEST_DOUBTS:
            return False
        certain, possible = sampler.rates
        straddles = certain <= eps < possible and possible - certain > eps / 4
        if not (straddles or 2 * sampler.doubtful > sampler.samples):
            return False
        timeout = self._clock.timeout
        return self._file_seconds < timeout or state.spent + sampler.spent > _HOPE * timeout

    def _on_file(self) -> Outcome:
        if self._file is None:
            self._file = self._search_file(None)
        return self._file

    def _search_file(self, cells: Draws | None) -> Outcome:
        # A sample cannot settle a question that demands a proof, but it can keep that from holding.
        settings = replace(self._settings.with_alpha(_FILE_ALPHA), method="auto", needs_proof=False)
        seed = int(np.random.default_rng([settings.seed, 10, cells is None]).integers(2**63))
        supervisor = _FromReplay(self._replayer, cells)
        return self._run(self._replayer.question, replace(settings, seed=seed), self._clock, supervisor)

    def _covers_deployed(self, state: State) -> bool:
        """Whether a proof that nothing violates extends cheaply to every execution of the file."""
        if not state.partition.is_empty or self._replayer.must_measure:
            return False
        covers, violation = extended(state)
        if violation is not None:
            state.witnesses.note(*violation)
        return covers

    def _of_file(self, found: Outcome, real: Outcome | None = None) -> Outcome:
        """Return `found`, a violated or unknown outcome in onnxruntime, with a note on whether rounding is to blame."""
        holds = real is not None and real.reached.verdict == "holds"
        subject = "The property holds for the real function, but the file" if holds else "The file"
        checked = None if holds else self._checked_in_reals(found.counterexample)
        if checked is not None and checked.doubtful[0]:
            note = _sampled(TOO_DEEP)
        elif found.reached.verdict != "violated":
            note = f"{subject} may violate on some {self._question.noun}s as it runs, and how often is not settled."
        elif checked is None and not holds and self._is_undefined(found.counterexample):
            note = "The model is undefined at the counterexample: it takes a logarithm, root or quotient out of range."
        elif checked is not None and checked.violates[0]:
            note = "The replay on the file settled this first. The real function violates at the counterexample too."
        else:
            merging = (
                ", or how onnxruntime merges quantization" * self._question.network._runtime.is_quantized
            )
            note = (
                f"{subject} violates it as it runs. The cause is rounding or overflow in {found.arithmetic}{merging}. "
                "`--arithmetic real` asks about the real function alone."
            )
        if found.reached.evidence == "statistical" and self._settings.needs_proof:
            unproved = CurrentVerdict("unknown", None, found.reached.probability)
            refusal = "That is statistical evidence, and a proof was required. Drop that demand to accept it."
            found = _noted(replace(found, reached=unproved, stopped="exhausted"), refusal)
        return _noted(found, note)

    def _is_undefined(self, pair: Counterexample | None) -> bool:
        graph = self._question.network._graph
        if pair is None or graph is None or not is_guarded(graph):
            return False
        with overtime():
            return bool(np.isnan(graph(np.array([pair.x, pair.x_prime or pair.x]))).any())

    def _checked_in_reals(self, pair: Counterexample | None) -> CheckResults | None:
        """Check if a counterexample from onnxruntime violates in real arithmetic. None if an output is NaN or inf."""
        if pair is None or not np.isfinite([*pair.y, *(pair.y_prime or ())]).all():
            return None
        with suppress(StoppedError), overtime(_OVERTIME):
            check, _ = self._question.checks()
            other = pair.x_prime if self._question.is_about_pairs else None
            return check(np.array([pair.x]), np.array([other or pair.x]), quick=True)
        return CheckResults(np.zeros(1, bool), np.ones(1, bool), np.zeros(1), 0.0)


class _FromReplay(Supervisor):
    """Gives a new search the violations already seen in onnxruntime, as counterexamples. They are not samples."""

    def __init__(self, replayer: Replayer, cells: Draws | None) -> None:
        self._replayer, self._cells = replayer, cells

    def start(self, state: State) -> None:
        state.witnesses.offer(*self._replayer.violating_pairs, drawn=True)
        if self._cells is not None:
            state.partition.strata = self._cells
