"""The command works without pplpy, and without the parts of the standard library that only Unix has."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
# Only our own imports are refused: libraries such as psutil choose theirs by the real platform.
WITHOUT_UNIX = """
import builtins, os, signal, sys

def refusing(name, scope=None, *rest, usual=builtins.__import__, **options):
    ours = (scope or {}).get("__name__", "").partition(".")[0] in ("domains", "frontends", "verifier")
    if ours and name in ("fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"):
        raise ModuleNotFoundError(name)
    return usual(name, scope, *rest, **options)

builtins.__import__, sys.modules["ppl"] = refusing, None
del os.fork, os.register_at_fork, os.killpg, signal.SIGKILL
from verifier.cli import main
raise SystemExit(main())
"""


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("--help", 0, "--eps"),
        ("pendulum.onnx --uniform -1,1 --k 3 --delta 0.01 --eps 0", 0, "holds: proved"),
        ("pendulum.onnx --uniform -1,1 --k 0.1 --delta 0.01 --eps 0.1 --method paper", 1, "violated"),
        ("coverage pendulum.onnx --data states.csv", 0, "triplet"),
    ],
)
def test_a_command_needs_nothing_that_windows_lacks(line, status, said):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_UNIX, *line.split()], cwd=EXAMPLES, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    assert said in done.stdout
