import os
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from matplotlib.path import Path

from frontends.data.pixels import ImageLayout
from tests.verifier.report.reading import HOSTILE, decoded
from verifier.report.axes import Linear, Logarithmic
from verifier.report.pages.chances import band
from verifier.report.pictures import Picture
from verifier.report.wording.shell import command_line

LARGEST = sys.float_info.max


@pytest.mark.parametrize(
    "values",
    [
        (0, 1),
        (0, 0),
        (-3, -3),
        (0.6, 0.6000001),
        (1, 1 + 2e-16),
        (-LARGEST, LARGEST),
        (1e-300, 3e-300),
        (0, 5e-324),
    ],
)
def test_a_linear_axis_holds_any_range(values):
    axis = Linear.around("", values)
    ticks = axis.ticks()
    assert 1 <= len(ticks) <= 6
    assert all(place == axis.place(float(label)) for place, label in ticks)
    assert 0 <= axis.place(values[0]) <= axis.place(values[1]) <= 100


@pytest.mark.parametrize("least", [1, 0.5, 1e-9, 1e-300])
def test_a_logarithmic_axis_keeps_zero_apart(least):
    axis = Logarithmic.around("", [least, 1, 0], zero=True)
    assert 0 == axis.place(0) < axis.place(least) <= axis.place(1) == 100
    assert 3 <= len(axis.ticks()) <= 8
    assert all(place == axis.place(float(label)) for place, label in axis.ticks())


def test_a_band_claims_no_more_than_its_points(answers):
    curve = replace(answers["profile"].curves[0], lipschitz_bound=50.0)
    inside = Path(band(curve)).contains_point
    points = [point for point in curve.points if point.probability.upper > 0]
    assert len(points) > 5
    for left, right in pairwise(points):
        k, most, least = (left.k + right.k) / 2, left.probability.upper, right.probability.lower
        assert [inside((k, p)) for p in (least - 1e-9, least + 1e-9, most - 1e-9, most + 1e-9)] == [
            0,
            1,
            1,
            0,
        ]


@pytest.mark.parametrize("shape", [(1, 5), (1, 64), (1, 785), (1, 100, 3), (1, 16, 16, 16), (2, 3, 8, 8)])
def test_other_inputs_are_not_taken_for_images(shape):
    assert ImageLayout.of(shape) is None


def test_a_large_image_is_thinned():
    assert decoded(Picture.of("", np.ones((1024, 600, 3))).png).shape == (512, 300, 3)


def test_a_shell_reads_a_command_back():
    words = [HOSTILE, "", "a b", "$(exit 3)", "!1\\n\t", os.fsdecode(b"\xff1")]
    line = command_line(["printf", r"%s\0", *words])
    assert line.isprintable()
    assert subprocess.check_output(["bash", "-c", line]).split(b"\0")[:-1] == [*map(os.fsencode, words)]
