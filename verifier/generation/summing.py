"""Computes the figures and notes of a `Generation` result from the generated inputs."""

from math import isfinite
from statistics import fmean
from typing import Any

import numpy as np

from frontends.data.messages import counted, listed
from frontends.ir import Array
from verifier.coverage import scores
from verifier.coverage.tables import Tables
from verifier.generation.campaign import Campaign
from verifier.generation.panel import Judged, Panel
from verifier.generation.results import Answer, GeneratedRow, Share, Yield

_CURVE_POINTS = 64


def figures_of(panel: Panel, campaign: Campaign) -> dict[str, Any]:
    """Return the fields of a `Generation` result that follow from the inputs generated so far."""
    numbers, oracle = np.arange(len(panel.seeds)), panel.oracle
    sets = campaign.inputs, panel.seeds, campaign.random
    judged = campaign.judged, *campaign.baselines
    made, seeds, random = (_yield(panel, *each) for each in zip(sets, judged, strict=True))
    answers, seed_answers = ([oracle.answers(outputs) for outputs in each.outputs] for each in judged[:2])
    changes = np.abs(panel.space.units.to_model(campaign.inputs - panel.seeds)).max(axis=1)
    rows = tuple(
        GeneratedRow(
            row=row,
            find=bool(judged[0].finds[row]),
            answers=tuple(_plain(each[row]) for each in answers),
            seed_answers=tuple(_plain(each[row]) for each in seed_answers),
            expected=None if oracle.expected is None else _plain(oracle.expected[row]),
            change=float(changes[row]),
            solved=bool(campaign.solved[row]),
        )
        for row in numbers.tolist()
    )
    return vars(made) | {
        "seeds": len(numbers),
        "baselines": {"seeds": seeds, "random": random},
        "ruled_out": tuple(map(len, campaign.ruled_out)),
        "witnessed": len(campaign.witnesses),
        "rows": rows,
    }


def notes_on(panel: Panel, campaign: Campaign) -> list[str]:
    notes, ends = [], panel.space.ends
    if left := len(panel.seeds) - campaign.done:
        notes.append(f"The last {counted(left, 'seed')} had no turn, and stay as they were.")
    if campaign.unguided:
        notes.append(
            f"No gradients come from {listed(campaign.unguided)}, outside the IR, so finds there are by chance."
        )
    widths = ends.upper - ends.lower
    unlimited = (panel.freedom.reach >= widths)[widths > 0].any()
    if unlimited and panel.oracle.expected is not None and panel.space.image is None:
        notes.append(
            "Inputs may move across their whole range, so a changed answer need not be wrong. See --max-change."
        )
    return notes


def _yield(panel: Panel, inputs: Array, judged: Judged) -> Yield:
    coverages = tuple(
        scores.coverage(Tables.of(model.wiring, states))
        for model, states in zip(panel.models, judged.states, strict=True)
    )
    changes = np.sort(panel.changes(inputs, np.arange(len(inputs)))[judged.finds])
    sizes = np.unique(changes[:: -(1 + len(changes) // _CURVE_POINTS)])
    ratios = np.searchsorted(changes, sizes, side="right") / len(inputs)
    return Yield(
        finds=len(changes),
        adversarial_ratio=len(changes) / len(inputs),
        coverage=fmean(coverages),
        coverages=coverages,
        invalid=int((~judged.valid).sum()),
        curve=tuple(map(Share, sizes.tolist(), ratios.tolist())),
    )


def _plain(answer: Array) -> Answer:
    return tuple(x if isfinite(x) else None for x in answer.tolist()) if answer.ndim else int(answer)
