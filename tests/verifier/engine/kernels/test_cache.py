"""Where kernels are kept when nothing of the installation can be written, and who else could put code there."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from verifier.engine.kernels.cache import private_folder

KERNELS = """
from verifier.engine.kernels.compiler import compiled

@compiled
def inner(x):
    return x + 1

@compiled
def outer(x):
    return 2 * inner(x)

print(outer(1.0), sum(outer.stats.cache_misses.values()))
"""


@pytest.mark.parametrize("mode", [0o1777, 0o777], ids=["sticky", "open"])
@pytest.mark.slow
def test_processes_of_a_read_only_installation_compile_once_between_them(mode, tmp_path):
    if mode == 0o777 and sys.platform != "linux":
        pytest.skip("only Linux can name a folder by its descriptor")
    (tmp_path / "kernels.py").write_text(KERNELS)
    (
        blocked := tmp_path / "__pycache__"
    ).touch()  # permissions would not stop root, and a file in the way does
    (scratch := tmp_path / "scratch").mkdir()
    scratch.chmod(mode)
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "TMPDIR": str(scratch)}
    env |= {"PYTHONPATH": str(Path(__file__).parents[4])}
    command = [sys.executable, tmp_path / "kernels.py"]
    jobs = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert sorted(job.communicate(timeout=120)[0] for job in jobs) == ["4.0 0\n", "4.0 1\n"]
    assert [folder.stat().st_mode & 0o777 for folder in scratch.iterdir()] == [0o700]


@pytest.mark.parametrize("trap", ["open", "link", "file"])
def test_a_folder_that_another_user_could_have_filled_is_passed_over(trap, tmp_path):
    first = tmp_path / f"probverify-kernels-{os.geteuid()}-0"
    (elsewhere := tmp_path / "elsewhere").mkdir(mode=0o700)
    if trap == "open":
        first.mkdir()
        first.chmod(0o777)
    elif trap == "link":
        first.symlink_to(elsewhere)
    else:
        first.touch(mode=0o600)
    assert Path(private_folder(str(tmp_path))).resolve().name == f"probverify-kernels-{os.geteuid()}-1"
