"""Batches on a real Dask scheduler, whose workers each have a working folder of their own."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
from PIL import Image

import verifier
from tests.cluster import wait_until
from tests.models import chain
from tests.verifier.batch.watching import ENDLESS, killed_after, running_job, timeless, wait_for_the_end_of


@pytest.fixture
def workspaces(cluster):
    """Gives the folders that this test's batches have on the workers."""

    def found():
        homes = cluster.client.run(lambda dask_worker: os.path.abspath(dask_worker.local_directory))
        return {folder for home in homes.values() for folder in Path(home).glob("verify-batch-*")}

    earlier = found()  # a worker that was idle when its batch was killed keeps one for a minute
    return lambda: found() - earlier


@pytest.mark.slow
def test_45_networks_give_the_same_rows_on_a_cluster_though_the_batch_and_a_worker_are_killed(
    shared, cluster
):
    nets = shared / "data/nets/acasxu"
    models = sorted(nets.glob("*.onnx"))
    question = {"region": nets / "prop_1.vnnlib", "k": 1, "delta": 1e-3, "eps": 1e-3}
    here = verifier.verify_batch(model=models, **question, journal="here.journal")
    assert (len(here.rows), {row.status for row in here.rows}) == (45, {"holds", "violated"})

    question["scheduler"] = cluster.address
    announced = killed_after(10, *models, *(f"--{name}={value}" for name, value in question.items()))
    wait_until(lambda: not any(cluster.client.processing().values()), "the scheduler to miss the batch")
    victim = next(iter(cluster.workers.values()))
    killed = []

    def kill_in_mid_job():
        job = running_job(victim)
        cluster.kill(victim)
        wait_for_the_end_of(job)

    def watch(answer):
        if answer.counts["pending"] == 20:
            killed.append(pool.submit(kill_in_mid_job))

    with ThreadPoolExecutor(1) as pool:
        there = verifier.verify_batch(model=models, **question, progress=watch)
    killed[0].result()
    assert announced <= {row.number for row in there.rows if row.reused}
    assert timeless(there) == timeless(here)  # the counts of samples too
    assert len(Path("batch.journal").read_text().splitlines()) == 1 + 45


@pytest.mark.slow
def test_losing_the_scheduler_keeps_the_finished_rows(empty_cluster, plan):
    empty_cluster.add_workers(1)
    text = f"model,eps,k,delta\ndouble.onnx,0.1,3,0.1\n{ENDLESS}\n"
    Path("jobs.csv").write_text(text)

    def watch(answer):
        if answer.counts["pending"] == 1:
            empty_cluster.scheduler.kill()

    done, lost = verifier.verify_batch("jobs.csv", scheduler=empty_cluster.address, progress=watch).rows
    assert (done.status, lost.status, "was lost" in lost.message) == ("holds", "error", True)
    assert [row.reused for row in plan(text)] == [True, False]


@pytest.mark.slow
def test_a_frozen_worker_does_not_keep_a_cancelled_batch_from_ending(empty_cluster):
    empty_cluster.add_workers(1)
    Path("jobs.csv").write_text(f"model,eps,k,delta\ndouble.onnx,0.1,3,0.1\n{ENDLESS}\n")
    worker, cancel = psutil.Process(*empty_cluster.workers.values()), threading.Event()

    def watch(answer):
        if answer.counts["pending"] == 1:
            worker.suspend()
            cancel.set()

    answer = verifier.verify_batch("jobs.csv", scheduler=empty_cluster.address, progress=watch, cancel=cancel)
    assert [row.status for row in answer.rows] == ["holds", "pending"]
    assert worker.status() == psutil.STATUS_STOPPED


@pytest.mark.slow
def test_inputs_go_out_once_and_a_job_s_files_come_back(cluster, workspaces, folder):
    for name in ("../nets/parts", "pictures/cats", "out"):
        os.makedirs(name)
    padding = np.random.default_rng(0).bytes(9 << 20)  # more than one message holds
    model = chain(([[2, 0], [0, 2]], [0, 0]))
    onnx.save(
        model, "../nets/split.onnx", save_as_external_data=True, location="parts/w.bin", size_threshold=0
    )
    with open("../nets/parts/w.bin", "ab") as file:
        file.write(padding)
    for number, name in enumerate(("a.png", "cats/b.png")):
        Image.fromarray(np.array([[200, number]], np.uint8)).save(f"pictures/{name}")
    np.savez("arrays.npz", one=np.array([[0.9, 0.1]]), other=np.array([[0.1, 0.9]]))
    Path("jobs.csv").write_text(
        "model,specification,data,eps,k,delta,counterexamples,report,data_scale\n"
        f"../nets/split.onnx,,,0.1,1,0.1,out/found.npz,,\n{folder.parent}/nets/split.onnx,,pictures/,,,0.1,,,1\n"
        f"../nets/split.onnx,,{folder}/arrays.npz:one,,,0.1,,{folder}/out/page.html,\n"
        f"{folder}/double.onnx,{folder}/high.vnnlib,,,,,,,\nwave.onnx,,{folder}/rows.csv,,,0.1,,,\n"
    )
    copies = set()

    def watch(_):
        files = (file for folder in workspaces() for file in folder.glob("[0-9a-f]" * 64))
        copies.update((file, file.stat().st_mtime_ns) for file in files)

    there = verifier.verify_batch("jobs.csv", scheduler=cluster.address, progress=watch)
    assert [row.status for row in there.rows] == ["violated", "holds", "holds", "holds", "refused"]
    assert len(np.load("out/found.npz")["x"]) > 0
    assert "../nets/split.onnx" in Path("out/page.html").read_text()
    assert len(copies) == len(dict(copies)) >= 9
    assert not workspaces()
    assert timeless(there) == timeless(verifier.verify_batch("jobs.csv", journal="here.journal"))


@pytest.mark.slow
def test_killing_the_batch_ends_its_job_on_the_worker(cluster, workspaces):
    Path("jobs.csv").write_text(f"model,eps,k,delta\n{ENDLESS}\n{ENDLESS}5\n")
    words = ["batch", "jobs.csv", "--timeout", "600", "--scheduler", cluster.address]
    with subprocess.Popen([sys.executable, "-m", "verifier", *words]) as batch:
        try:
            jobs = [running_job(pid) for pid in cluster.workers.values()]
            supervisors = [job.parent() for job in jobs]
        finally:
            batch.kill()
    wait_for_the_end_of(*jobs, *supervisors)
    assert wait_until(lambda: not workspaces(), "the workers to clear up")
