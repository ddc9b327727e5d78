"""Connecting to a cluster, and refusing one that cannot do the work."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import verifier
from verifier.cluster.connection import connected


@pytest.mark.slow
def test_the_client_works_is_not_the_default_and_is_closed(cluster):
    from distributed import default_client

    with connected(cluster.address) as client:
        assert client.submit(sum, [1, 2]).result() == 3
        assert len(client.nthreads()) == 2
        with pytest.raises(ValueError, match="No clients found"):
            default_client()
    assert client.status == "closed"


@pytest.mark.parametrize("address", ["", "127.0.0.1", "tcp://127.0.0.1:port", "no://127.0.0.1:1", "tcp://:1"])
def test_what_is_no_address_is_bad_input(address):
    pytest.importorskip("distributed")
    with pytest.raises(verifier.InputError, match="not a scheduler's address"), connected(address):
        pass


def test_an_unreachable_scheduler_is_an_outside_failure():
    pytest.importorskip("distributed")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(OSError, match=f"no Dask scheduler answers at {address}"), connected(address, 0.3):
            pass


@pytest.mark.slow
def test_a_cluster_without_fit_workers_is_refused(empty_cluster, tmp_path):
    address = empty_cluster.address
    with pytest.raises(OSError, match="has no workers"), connected(address, 1):
        pass

    copy = tmp_path / "verifier"
    shutil.copytree(Path(verifier.__file__).parent / "cluster", copy / "cluster")
    (copy / "__init__.py").write_text("raise ImportError('not installed here')")
    empty_cluster.add_workers(1, PYTHONPATH=str(tmp_path))
    with pytest.raises(OSError, match=r"cannot import probverify .*not installed here"), connected(address):
        pass

    (copy / "__init__.py").write_text("")
    with pytest.raises(OSError, match=r"worker at \S+ has probverify .* and this is"), connected(address):
        pass


def test_a_missing_extra_names_the_install_command():
    program = (
        "import sys; sys.modules['distributed'] = None\n"
        "from verifier.cluster.connection import connected\n"
        "connected('tcp://127.0.0.1:1').__enter__()"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "InputError: a scheduler needs Dask; run `pip install 'probverify[cluster]'`" in done.stderr
