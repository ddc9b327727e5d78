"""Ways to make one strategy do all the work, and to write specifications."""

from itertools import count

import pytest

from verifier.search.targets import methods


@pytest.fixture(params=["auto", "inputs", "neurons", "smt"])
def method(request, monkeypatch):
    """The value for the argument `method`, with the strategies that would hide this one switched off."""
    if request.param in ("inputs", "neurons"):
        for name in ("attack", "_solve", *(["branch_on_neurons"] if request.param == "inputs" else [])):
            monkeypatch.setattr(methods, name, lambda _: iter(()))
    if request.param == "neurons":
        monkeypatch.setattr(methods._WeightedBranching, "share", lambda _: 0.0)
    return "smt" if request.param == "smt" else "auto"


@pytest.fixture
def spec(tmp_path):
    """Writes a VNN-LIB file. Each input lies in [0, 1] unless `box` is False."""
    numbers = count()

    def write(inputs, outputs, *assertions, box=True):
        lines = [
            f"(declare-const {side}_{i} Real)"
            for side, n in (("X", inputs), ("Y", outputs))
            for i in range(n)
        ]
        bounds = [f"(<= 0 X_{i} 1)" for i in range(inputs * box)]
        path = tmp_path / f"{next(numbers)}.vnnlib"
        path.write_text("\n".join([*lines, *(f"(assert {claim})" for claim in (*bounds, *assertions))]))
        return path

    return write
