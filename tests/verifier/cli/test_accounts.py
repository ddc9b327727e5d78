"""What the command says of its progress, its bounds and its sources."""

import hashlib
import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest

import verifier
from tests.models import chain
from verifier.cli.live import cancel_on_interrupt
from verifier.report.wording import figures
from verifier.report.wording.progress import progress_in_words
from verifier.results import Probability, Progress, Work
from verifier.search.notes import _rounded_up

ASK = "ramp.onnx --eps 0.1 --k 3 --delta 0.1 --json"


def test_the_live_line_counts_in_words_and_tells_of_compiling():
    bounds, work = Probability(0, None, 0.5), Work(samples=2, cells=1, polyhedra=1)
    assert (
        progress_in_words(Progress(bounds, work), 0.1) == "p is at most 0.5; 2 samples; 1 cell; 1 polyhedron"
    )
    assert progress_in_words(Progress(bounds, work, compiling=True), 0.1).startswith("compiling")


@pytest.mark.parametrize("upper", [6.731e-6, 0.1, 0.12301, 1.0])
def test_a_note_rounds_the_bound_as_the_line_for_p_does(upper):
    assert _rounded_up(upper) == figures.bounds(0, None, upper, 1e-9)[2]


def test_a_refusal_after_ctrl_c_is_an_interruption():
    def refused():
        with cancel_on_interrupt():
            signal.raise_signal(signal.SIGINT)
            raise verifier.InputError("too late")

    with pytest.raises(KeyboardInterrupt):
        refused()


def test_a_violation_between_floats_is_not_blamed_on_z3():
    shifted = (np.eye(3), [1e-20, 0, -1e-20])
    layers = ([[1.0]] * 3, [-0.3] * 3), shifted, "Relu", ([[1e3, -2e3, 1e3]], [0.0])
    result = verifier.verify(chain(*layers, dtype=np.float64), eps=0, k=10, delta=0.01, method="smt")
    assert result.notes[-2].startswith("z3 found a violation, but")


def test_the_source_has_the_scale_of_the_data(verify):
    Path("rows.csv").write_text("10\n200\n")
    answer = json.loads(verify(f"{ASK} --data rows.csv --data-scale 1/255").out)
    assert answer["question"]["distribution"]["source"]["scale"] == {"multiplier": 1, "divisor": 255}


def test_a_piped_distribution_has_a_hash(verify):
    text, (reader, writer) = b'[[input]]\nname = "a"\nlaw = "norm"\n', os.pipe()
    os.write(writer, text)
    os.close(writer)
    answer = json.loads(verify(f"{ASK} --dist /dev/fd/{reader}").out)
    os.close(reader)
    assert answer["question"]["distribution"]["source"]["sha256"] == hashlib.sha256(text).hexdigest()
