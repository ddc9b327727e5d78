"""Reading reports back, with other code than wrote them."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
from PIL import Image

HOSTILE = "\"'></title></svg></pre><img id=x src=y.png><script>alert(1)</script>&lt;]]>{{7*7}}\x01\x1b\n\u202e\ufffeé"
SHOWN = HOSTILE[:-6] + r"\x01\x1b\n\u202e\ufffe" + "é"
KINDS = [
    "holds",
    "violated",
    "unknown",
    "label",
    "global",
    "spec",
    "local",
    "profile",
    "radii",
    "noise",
    "batch",
]


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self._open, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append(element := {"tag": tag, "text": "", **dict(attributes)})
        if tag not in ("meta", "link", "img", "input"):
            self._open.append(element)

    def handle_endtag(self, tag):
        assert self._open.pop()["tag"] == tag

    def handle_data(self, data):
        self.text += data
        for element in self._open:
            element["text"] += data

    def all(self, tag):
        return [element for element in self.elements if element["tag"] == tag]

    def texts(self, tag):
        return [element["text"].strip() for element in self.all(tag)]

    @property
    def command(self):
        return next(each["text"] for each in self.all("pre") if each.get("class") == "command")

    @property
    def pictures(self):
        return {each["alt"]: decoded(each["src"].partition(",")[2]) for each in self.all("img")}


def decoded(png):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(png))))
