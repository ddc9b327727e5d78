"""What every result records of the model and the software."""

from functools import cache
from typing import Any

from frontends.network import Network
from verifier.versions import installed


def of_model(network: Network) -> dict[str, Any]:
    return {
        "name": network.name,
        "sha256": network.sha256,
        "external_sha256": dict(network._external_sha256),
        "outputs": [
            port.name if port.indices is None else f"{port.name}:{','.join(map(str, port.indices))}"
            for port in network.outputs
        ],
        "head": network.head,
        "softmax": network._ends_in_softmax,
        "unsupported": list(network._unsupported),
    }


@cache
def versions() -> dict[str, str]:
    return installed(("probverify", "numpy", "scipy", "numba", "onnx", "onnxruntime", "pplpy", "z3-solver"))
