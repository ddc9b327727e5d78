"""Edits of a certificate that keep its seal intact, as a forger's would."""

import base64
import json
import zlib

import numpy as np

from verifier.checker.document import seal, unpacked


def forged(text, edit):
    document = json.loads(text)
    edit(document)
    return json.dumps(document | {"sha256": seal(document)})


def nodes_of(document):
    return np.frombuffer(unpacked(document["claims"][0]["partition"]), "<i4").tolist()


def packed(values, kind):
    return base64.b64encode(zlib.compress(np.array(values, kind).tobytes())).decode()


def set_nodes(document, nodes):
    document["claims"][0]["partition"] = packed(nodes, "<i4")


def asking(**changes):
    return lambda document: document["question"].update(changes)
