"""A process that forks while another of its threads is inside the library, and threads that overlap in it."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PRELUDE = """
import faulthandler, os, sys, threading, time
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits
import verifier
from tests.models import ramp

threadpool_limits(3, user_api="blas")
network, inside, leave = verifier.load(ramp(0.5)), threading.Event(), threading.Event()
parent = os.getpid()

def blas():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

def stay(*_):
    if os.getpid() == parent:
        inside.set()
        leave.wait()

def ask(**more):
    return verifier.verify(network, **{"eps": 0.1, "k": 3, "delta": 0.1} | more).verdict

def fork_during(other, child):
    thread = threading.Thread(target=other)
    thread.start()
    inside.wait()
    if not os.fork():
        faulthandler.dump_traceback_later(40, exit=True)
        print(child(), flush=True)
        os._exit(0)
    os.wait()
    leave.set()
    thread.join()
"""


def printed(script, folder):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), str(folder)])},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, "Traceback" in done.stderr, "Timeout" in done.stderr) == (0, False, False), (
        done.stderr
    )
    return done.stdout.splitlines()


def test_a_child_inherits_no_held_lock_and_gets_its_blas_threads_back(tmp_path):
    script = """
        from frontends.stopping import polling
        from verifier.api.asking import Nearness
        from verifier.api.requests.shared import Distance
        from verifier.properties.lipschitz import Lipschitz

        sampler = verifier.Sampler(lambda count, rng: stay() or rng.random((count, 1)))
        fork_during(lambda: ask(inputs=sampler), lambda: (blas(), ask(inputs=sampler)))

        inside.clear(), leave.clear()
        box = verifier.Uniform(0, 1)
        law = box._pair_law(Nearness(Distance(), box, network, 0.1, ()).closeness)
        question = Lipschitz(network, law, 0, 3, np.ones(1))

        def in_a_cached_property():
            with polling(stay):
                question.rectified

        fork_during(in_a_cached_property, ask)
    """
    assert printed(script, tmp_path) == ["({3}, 'holds')", "holds"]


@pytest.mark.parametrize(
    "script",
    [
        'fork_during(lambda: __import__("slow"), lambda: __import__("slow").done)',
        """
        from numba.core.compiler_lock import global_compiler_lock

        done = []

        @global_compiler_lock
        def compile():
            inside.set()
            time.sleep(0.3)
            done.append(1)

        fork_during(compile, global_compiler_lock(lambda: len(done)))
        """,
    ],
    ids=["import", "compilation"],
)
@pytest.mark.slow
def test_a_fork_waits_for_work_that_it_must_not_see_half_done(script, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import __main__, time\n__main__.inside.set()\ntime.sleep(0.3)\ndone = 1"
    )
    assert printed(script, tmp_path) == ["1"]


@pytest.mark.slow
def test_a_search_that_ends_during_a_fit_leaves_blas_as_it_was(tmp_path):
    script = f"""
        from frontends.stopping import polling
        from verifier.api.inputs import read_inputs

        np.save(path := {str(tmp_path / "rows.npy")!r}, np.random.default_rng(0).random((200, 1)))
        search = threading.Thread(target=ask, kwargs=dict(inputs=lambda n, rng: stay() or rng.random((n, 1))))
        search.start()
        inside.wait()
        assert "scipy.linalg" not in sys.modules
        import scipy.linalg  # it brings a BLAS of its own

        threadpool_limits(3, user_api="blas")
        during = set()
        with polling(lambda: (leave.set(), search.join(), during.update(blas()))):
            read_inputs(verifier.Data(path, fit="mixture"), network)
        print(during, blas())
    """
    assert printed(script, tmp_path) == ["{1} {3}"]
