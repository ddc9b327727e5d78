"""Shows one case of a suite, in a layout that is chosen by the type of its predictions."""

from collections.abc import Mapping
from typing import Any

from verifier.report import plots
from verifier.report.axes import Linear
from verifier.report.blocks import Block, Facts, Text
from verifier.report.extras import Extras
from verifier.report.pages.verdict import verdict_page
from verifier.report.plots import Mark, Plot
from verifier.report.stored import restored
from verifier.report.wording.samples import sample_facts
from verifier.results import Result

_HISTORY = 4  # the length of the plotted history, in forecast horizons


def case_blocks(example: Mapping[str, Any]) -> list[Block]:
    predictions = example["predictions"]
    if isinstance(result := restored(predictions[0].get("result")), Result):
        shape = predictions[0].get("shape")
        page = verdict_page(result, None, Extras(shape=shape and tuple(shape)))
        sections = [each for each in page.sections if each.title in ("A counterexample", "Bounds over time")]
        return [
            *page.lead,
            *(
                block
                for each in reversed(sections)
                if each.blocks
                for block in (Text(f"{each.title}:"), *each.blocks)
            ),
        ]
    if (
        len(predictions) == 2
        and all("forecast" in each for each in predictions)
        and "truth" in example["reference"]
    ):
        return [_forecasts(example)]
    return [Facts(sample_facts(example))]


def _forecasts(example: Mapping[str, Any]) -> Plot:
    truth, shift = example["reference"]["truth"], example["reference"].get("shift", 0)
    points = example["samples"][0]["history"][-max(_HISTORY * len(truth), 20) :]
    history = [(place, point["value"]) for place, point in enumerate(points, 1 - len(points))]
    before, after = (each["forecast"] for each in example["predictions"])
    futures = (
        ("what followed", truth, plots.INK, plots.DASHES[2]),
        ("forecast", before, plots.BLUE, plots.DASHES[0]),
        ("forecast after the change", [value - shift for value in after], plots.RED, plots.DASHES[1]),
    )
    marks = [Mark("line", history, plots.INK, "history")]
    marks += [
        Mark("line", [history[-1], *enumerate(values, 1)], colour, label, dash)
        for label, values, colour, dash in futures
    ]
    values = [value for mark in marks for _, value in mark.spots]
    room = (max(values) - min(values)) / 20 or 1
    return Plot(
        Linear(f"steps from {points[-1]['time']}", history[0][0], len(truth)),
        Linear("value", min(values) - room, max(values) + room),
        marks,
        f"The second forecast is drawn without the {shift:.4g} that was added."
        if shift
        else "Both forecasts are from the same points.",
    )
