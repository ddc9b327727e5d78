"""Limits, crashes and signals."""

import csv
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.verifier.batch.watching import ENDLESS, running_job, wait_for_the_end_of
from verifier.api.processes.orders import Order
from verifier.api.processes.pool import Processes
from verifier.api.requests.command import Command
from verifier.api.requests.verdicts import RobustnessRequest

QUICK = {"model": "double.onnx", "eps": "0.1", "k": "3", "delta": "0.1"}
SLOW = QUICK | {"model": "wave.onnx", "eps": "1e-15", "workers": "1"}


@pytest.fixture(scope="module")
def processes():
    with closing(Processes()) as started:
        yield started


@pytest.fixture
def start(processes):
    """Starts an order, and gives the future of its outcome."""
    over = []

    def started(options, stop_after=600, kill_after=600):
        command = Command(RobustnessRequest, {name: (text,) for name, text in options.items()})
        order = Order(command, os.getcwd(), 10**10, stop_after, kill_after)
        return pool.submit(processes.run, order, lambda: bool(over))

    with ThreadPoolExecutor(1) as pool:
        yield started
        over.append(True)


def test_a_crash_in_native_code_costs_one_job(start):
    crashing = start(SLOW)
    running_job(os.getpid()).send_signal(signal.SIGSEGV)
    assert "ended by signal 11" in crashing.result().message
    assert start(QUICK).result().result["verdict"] == "holds"


@pytest.mark.slow
def test_a_job_that_overruns_is_asked_for_its_bounds(start):
    outcome = start(SLOW, stop_after=3).result()
    assert (outcome.result["verdict"], outcome.message) == ("unknown", "the job's time limit cut it short")


def test_a_job_that_hangs_is_ended(start):
    os.mkfifo("never.onnx")
    outcome = start(QUICK | {"model": "never.onnx"}, kill_after=0.3).result()
    assert (outcome.result, outcome.refused, "was ended" in outcome.message) == (None, False, True)


def test_a_job_does_not_outlive_its_supervisor(start):
    orphaned = start(SLOW)
    job = running_job(os.getpid())
    job.parent().kill()
    assert "the process that watched over it ended" in orphaned.result().message
    wait_for_the_end_of(job)
    assert start(QUICK).result().result["verdict"] == "holds"


@contextmanager
def stuck_batch():
    """A batch that has finished its first job of three, and the process of the second."""
    Path("jobs.csv").write_text(
        f"model,eps,k,delta\ndouble.onnx,0.1,3,0.1\n{ENDLESS}\ndouble.onnx,0.1,1,0.1\n"
    )
    words = ["batch", "jobs.csv", "--workers", "1", "--timeout", "600", "--out", "out.csv", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "verifier", *words], **pipes) as batch:
        try:
            assert any(line.startswith("[1/3] job 1") for line in batch.stderr)
            yield batch, running_job(batch.pid)
        finally:
            batch.kill()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_batch_that_is_ended_keeps_its_finished_rows_and_leaves_no_process(plan, number):
    with stuck_batch() as (batch, job):
        supervisor = job.parent()
        batch.send_signal(number)
        out = batch.communicate()[0]
    wait_for_the_end_of(job, supervisor)
    if number == signal.SIGINT:
        assert (batch.returncode, json.loads(out)["stopped"]) == (130, "interrupted")
    table = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert [row["status"] for row in table] == ["holds", "pending", "pending"]
    again = plan(Path("jobs.csv").read_text(), timeout=600)
    assert [row.reused for row in again] == [True, False, False]
