"""Looks at the processes of a batch."""

import psutil

from tests.cluster import wait_until

ENDLESS = "wave.onnx,1e-15,3,0.1"
"""For the columns model,eps,k,delta: a question that sampling never settles."""


def running_job(pid):
    """The process of a job below the process `pid`, once there is one."""

    def found():
        try:
            watchers = [
                p for p in psutil.Process(pid).children() if "verifier.batch.supervisor" in p.cmdline()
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
