"""Finds the questions that are stored in benchmarks/stored, so that runs need not search for them."""

import argparse
import json
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import verifier
from benchmarks import questions, solving
from benchmarks.networks import layers_of
from benchmarks.questions import ACAS, STORED, TIGHT_EPS, TIGHT_P, Question
from benchmarks.splitting import quantiles
from benchmarks.steepest import steepest

_ATTEMPTS, _NARROW, _NEAR = 6, 2.0, 1.5


def slopes(network: str, seconds: float) -> dict[str, Any]:
    found = {}
    for name, box in (("whole", questions.WHOLE_RANGE), ("property_1", questions.property_box())):
        slope, point = steepest(layers_of(questions.acas(network)), box)
        found[name] = {"slope": slope, "point": point.tolist()}
    return found


def tight(network: str, seconds: float) -> dict[str, Any]:
    question = questions.group("billion")[network]
    guess = quantiles(question, TIGHT_EPS / 300)
    return {side: _k_for(replace(question, eps=p), guess, seconds) for side, p in TIGHT_P.items()}


def _k_for(question: Question, guess: Callable[[float], float], seconds: float) -> dict[str, float]:
    """Search for a k whose violation probability p is near `question.eps`, correcting `guess` with the verifier.

    Each attempt has its own seed, and an interval at 99%.
    """
    target = question.eps
    aim, too_rare, too_common = target, 0.0, 1.0
    for seed in range(1, _ATTEMPTS + 1):  # the benchmark itself runs with seed 0
        entry = _measured(replace(question, k=float(f"{guess(aim):.6g}")), seconds, seed)
        print(f"  {entry}", flush=True)
        p = entry["p"] or entry["upper"] / 6
        near = questions.is_vague(entry) or 1 / _NEAR < p / target < _NEAR
        if near and entry["lower"] <= target < entry["upper"]:
            break
        too_rare, too_common = (aim, too_common) if p < target else (too_rare, aim)
        aim *= target / p
        if not too_rare < aim < too_common:
            aim = (too_rare * too_common) ** 0.5
    return entry


def _measured(question: Question, seconds: float, seed: int) -> dict[str, float]:
    enough = threading.Event()

    def watch(progress: verifier.Progress) -> None:
        if progress.probability.upper < _NARROW * progress.probability.lower:
            enough.set()

    found = solving.run(question, seconds, seed=seed, progress=watch, cancel=enough).probability
    return {"k": question.k, "p": found.estimate or 0.0, "lower": found.lower, "upper": found.upper}


def main() -> None:
    jobs = {"steepest": slopes, "tight": tight}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibrate", description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--networks", nargs="+", choices=ACAS, default=ACAS, metavar="A_B", help="only these")
    parser.add_argument("--seconds", type=float, default=30, help="at most, for each estimate of p")
    options = parser.parse_args()
    path = STORED / f"{options.job}.json"
    found = questions.stored(options.job) if path.exists() else {}
    for network in options.networks:
        found[network] = jobs[options.job](network, options.seconds)
        print(network, found[network], flush=True)
        lines = (f'  "{name}": {json.dumps(found[name])}' for name in sorted(found))
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
