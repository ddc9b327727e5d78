"""Looks at the processes and the rows of a batch."""

import json
import re
import signal
import subprocess
import sys
from itertools import islice

import psutil

from tests.cluster import wait_until

ENDLESS = "wave.onnx,1e-15,3,0.1"
"""For the columns model,eps,k,delta: a question that sampling never settles."""


def running_job(pid):
    """The process of a job below the process `pid`, once there is one."""

    def found():
        try:
            watchers = [
                p
                for p in psutil.Process(pid).children()
                if "verifier.api.processes.supervisor" in p.cmdline()
            ]
            # While it loads its libraries, a supervisor may run other programs.
            jobs = [job for watcher in watchers for job in watcher.children() if job.num_threads() > 1]
        except psutil.NoSuchProcess:
            return None
        return jobs and jobs[0]

    return wait_until(found, "a job to start")


def wait_for_the_end_of(*processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE or not process.is_running()
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(ended, processes)), "the processes to end", seconds=30)


def timeless(answer):
    """The rows, without what may differ between runs."""

    def stripped(value):
        if isinstance(value, dict):
            return {key: stripped(each) for key, each in value.items() if key not in ("seconds", "reused")}
        return list(map(stripped, value)) if isinstance(value, list) else value

    return stripped(json.loads(answer.to_json())["rows"])


def killed_after(count, *words):
    """Runs `verify batch`, and kills it once it has announced so many rows. Returns the numbers of those jobs."""
    command = [sys.executable, "-m", "verifier", "batch", *map(str, words)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as batch:
        try:
            news = filter(None, (re.match(r"\[.*?\] job (\d+)", line) for line in batch.stderr))
            announced = {int(found[1]) for found in islice(news, count)}
        finally:
            batch.kill()
    assert (len(announced), batch.returncode) == (count, -signal.SIGKILL)
    return announced
