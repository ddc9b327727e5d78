"""Shows a counterexample on a report page, as numbers and as images."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from frontends.data.pixels import ImageLayout, shade_range
from verifier.report.blocks import Block, Facts, Folded, Pictures
from verifier.report.extras import Extras
from verifier.report.pictures import Picture, shaded, signed
from verifier.report.wording import figures
from verifier.report.wording.failures import counterexample_facts, end_names, value_in_words
from verifier.report.wording.layout import Table
from verifier.report.wording.properties import input_name
from verifier.report.wording.tensors import tensor_table
from verifier.results import Counterexample, Result

_MOST_LISTED = 200


def image_layout(result: Result, extras: Extras) -> ImageLayout | None:
    """Return how to draw the model's input as an image, or None if it is no image or its features have names."""
    shape = extras.shape or (result.counterexamples["x"].shape[1:] if result.counterexamples else None)
    return None if shape is None or result.question["input_names"] else ImageLayout.of(shape)


def example_blocks(
    found: Counterexample, question: Mapping[str, Any], layout: ImageLayout | None
) -> list[Block]:
    blocks: list[Block] = [] if layout is None else [example_pictures(found, layout)]
    blocks.append(Facts(counterexample_facts(found, question)))
    if len(found.x) + len(found.y) <= _MOST_LISTED:
        table = tensor_table(found, question) or _unrounded(found, question)
        blocks.append(Folded("Every value, unrounded", [table]))
    return blocks


def example_pictures(
    found: Counterexample, layout: ImageLayout, name: str = "x", brief: bool = False
) -> Pictures:
    images = [layout.pixels(end) for end in (found.x, found.x_prime) if end is not None]
    black, white = shade_range(images)
    labels = ["" if label is None else f", label {label}" for label in (found.label, found.label_prime)]
    pictures = [
        Picture.of(end + label, shaded(image, black, white))
        for end, label, image in zip((name, "x'"), labels, images, strict=False)
    ]
    caption = shades_in_words(replace(layout, guessed=False) if brief else layout, black, white)
    if len(images) > 1:
        half = images[1] / 2 - images[0] / 2
        most = float(np.abs(half).max())
        times = (white / 2 - black / 2) / (most or np.inf) / (1 if layout.channels == 1 else 2)
        magnified = f", magnified {figures.near(times, 2)} times" * (times >= 1.05)
        pictures.append(Picture.of(f"difference{magnified}", signed(half / (most or 1))))
        key = "red is a rise and blue a fall" if layout.channels == 1 else "grey is no change"
        caption += f" In the difference, {key}." * (not brief)
        caption += f" The largest change is {figures.near(2 * most)}."
    return Pictures(pictures, caption)


def shades_in_words(layout: ImageLayout, black: float, white: float) -> str:
    guess = f"The input is flat, and is drawn as {layout.height} rows of {layout.width}. " * layout.guessed
    return f"{guess}Black is {figures.near(black)} and white is {figures.near(white)}."


def _unrounded(found: Counterexample, question: Mapping[str, Any]) -> Table:
    inputs = found.x, found.x_prime or (found.y_prime and found.x)
    rows = [
        [input_name(question, i), *(value_in_words(question, i, x, figures.exact(x)) for x in both)]
        for i, both in enumerate(zip(*filter(None, inputs), strict=True))
    ]
    for i, both in enumerate(zip_longest(*filter(None, (found.y, found.y_prime)))):
        rows.append([f"output {i}", *("" if y is None else figures.exact(y) for y in both)])
    return Table(["", *(end_names(found) if found.y_prime else ["x"])], rows)
