"""What only a real process shows: exit statuses, signals, pipes, terminals and imports."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import pytest

VERIFY = [sys.executable, "-m", "verifier"]
ENDLESS = ["wave.onnx", "--eps", "1e-15", "--delta", "0.1", "--k", "3", "--workers", "1", "--json"]


def run(*arguments, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run([*VERIFY, *arguments], text=True, check=False, **streams | options)


@contextmanager
def started(command, stderr=subprocess.PIPE, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("arguments", [["--help"], ["robustness", "-h"]])
def test_help_imports_nothing_heavy(arguments):
    done = run(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "--eps" in done.stdout, "typer" in imported) == (0, True, True)
    assert not imported & {"numpy", "onnx", "onnxruntime", "numba", "scipy", "z3", "ppl", "PIL"}


def test_the_installed_command_knows_its_version():
    command = Path(sys.executable).with_name("verify")
    assert (
        subprocess.check_output([command, "--version"], text=True) == f"probverify {version('probverify')}\n"
    )


@pytest.mark.slow_except("3-0-holds")
@pytest.mark.parametrize(("k", "status", "verdict"), [("3", 0, "holds"), ("1", 1, "violated")])
def test_the_status_follows_the_verdict_and_json_stands_alone(k, status, verdict):
    done = run("double.onnx", "--eps", "0.01", "--delta", "0.1", "--k", k, "--json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (status, verdict)


@pytest.mark.parametrize("arguments", [["--help"], ["inspect", "double.onnx"]])
def test_a_broken_pipe_is_a_failure(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        done = run(*arguments, stdout=pipe)
    assert done.returncode == 4
    assert len(done.stderr.splitlines()) == 1


def test_a_name_that_the_output_cannot_encode_is_escaped():
    os.rename("double.onnx", "modèle.onnx")
    done = run("inspect", "modèle.onnx", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "mod\\xe8le.onnx")


@pytest.mark.slow
def test_ctrl_c_gives_the_bounds_so_far():
    with started([*VERIFY, *ENDLESS]) as process:
        assert any("p is at most" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["verdict"], result["stopped"]) == (130, "unknown", "interrupted")
    assert result["probability"]["upper"] < 1


@pytest.mark.slow
def test_a_terminal_gets_one_live_line():
    screen, terminal = pty.openpty()
    with started([*VERIFY, *ENDLESS], stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        while shown.count(b"p is at most") < 3:
            shown += os.read(screen, 1024)
        process.send_signal(signal.SIGINT)
        assert json.loads(process.communicate()[0])["stopped"] == "interrupted"
    os.close(screen)
    assert b"\n" not in shown


def test_a_second_ctrl_c_ends_work_that_ignores_the_first():
    script = (
        "import time\nfrom verifier.cli.live import cancel_on_interrupt\n"
        "with cancel_on_interrupt():\n    print(flush=True)\n    time.sleep(60)"
    )
    with started([sys.executable, "-c", script]) as process:
        process.stdout.readline()
        while process.poll() is None:
            process.send_signal(signal.SIGINT)
            time.sleep(0.2)
    assert process.returncode == 130
