"""Batches on a real Dask scheduler, whose workers each have a working folder of their own."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

import verifier
from tests.cluster import wait_until
from tests.models import chain
from tests.verifier.batch.watching import ENDLESS, running_job, wait_for_the_end_of


def timeless(answer):
    """The rows, without the one thing that may differ between runs."""

    def stripped(value):
        if isinstance(value, dict):
            return {key: stripped(each) for key, each in value.items() if key != "seconds"}
        return list(map(stripped, value)) if isinstance(value, list) else value

    return stripped(json.loads(answer.to_json())["rows"])


def stations(cluster):
    homes = cluster.client.run(lambda dask_worker: os.path.abspath(dask_worker.local_directory))
    return [folder for home in homes.values() for folder in Path(home).glob("verify-batch-*")]


def test_45_networks_give_the_same_rows_here_and_on_a_cluster_that_loses_a_worker(shared, cluster):
    nets = shared / "data/nets/acasxu"
    grid = {"model": sorted(nets.glob("*.onnx")), "region": nets / "prop_1.vnnlib"}
    grid |= {"k": 1, "delta": 1e-3, "eps": 1e-3}
    here = verifier.verify_batch(**grid, journal="here.journal")
    victim = next(iter(cluster.workers.values()))
    killed = []

    def kill_in_mid_job():
        job = running_job(victim)
        cluster.kill(victim)
        wait_for_the_end_of(job)

    def watch(answer):
        if answer.counts["pending"] == 15:
            killed.append(pool.submit(kill_in_mid_job))

    with ThreadPoolExecutor(1) as pool:
        there = verifier.verify_batch(
            **grid, journal="there.journal", scheduler=cluster.address, progress=watch
        )
    killed[0].result()
    assert (len(here.rows), {row.status for row in here.rows}) == (45, {"holds", "violated"})
    assert timeless(there) == timeless(here)  # the counts of samples too
    assert len(Path("there.journal").read_text().splitlines()) == 1 + 45


def test_inputs_go_out_once_and_a_job_s_files_come_back(cluster, folder):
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
        "model,specification,data,eps,k,delta,counterexamples,report\n"
        f"../nets/split.onnx,,,0.1,1,0.1,out/found.npz,\n{folder.parent}/nets/split.onnx,,pictures/,,,0.1,,\n"
        f"../nets/split.onnx,,{folder}/arrays.npz:one,,,0.1,,{folder}/out/page.html\n"
        f"{folder}/double.onnx,{folder}/high.vnnlib,,,,,,\nwave.onnx,,{folder}/rows.csv,,,0.1,,\n"
    )
    copies = set()

    def watch(_):
        files = (file for station in stations(cluster) for file in station.glob("[0-9a-f]" * 64))
        copies.update((file, file.stat().st_mtime_ns) for file in files)

    there = verifier.verify_batch("jobs.csv", scheduler=cluster.address, progress=watch)
    assert [row.status for row in there.rows] == ["violated", "holds", "holds", "holds", "refused"]
    assert len(np.load("out/found.npz")["x"]) > 0
    assert "../nets/split.onnx" in Path("out/page.html").read_text()
    assert len(copies) == len(dict(copies)) >= 9
    assert stations(cluster) == []
    assert timeless(there) == timeless(verifier.verify_batch("jobs.csv", journal="here.journal"))


def test_killing_the_batch_ends_its_job_on_the_worker(cluster):
    Path("jobs.csv").write_text(f"model,eps,k,delta\n{ENDLESS}\n{ENDLESS}5\n")
    words = ["batch", "jobs.csv", "--timeout", "600", "--scheduler", cluster.address]
    with subprocess.Popen([sys.executable, "-m", "verifier", *words]) as batch:
        try:
            jobs = [running_job(pid) for pid in cluster.workers.values()]
            supervisors = [job.parent() for job in jobs]
        finally:
            batch.kill()
    wait_for_the_end_of(*jobs, *supervisors)
    assert wait_until(lambda: not stations(cluster), "the workers to clear up")
