"""A user who sets one subject up."""

import re
from pathlib import Path

from tests.suites import people, write_table
from tests.verifier.web.visiting import Visitor

DIGITS = Path(__file__).parents[3] / "verifier/web/demo/digits.onnx"
ROWS = people(300)
CONFIRM = "Confirm and continue"


class Owner(Visitor):
    """Of one subject, whose stored suite the tests read through the API."""

    def __init__(self, browser, web, subject):
        super().__init__(browser, web)
        self.web, self.subject = web, subject
        self.open("data")

    def open(self, step):
        self.tab.goto(f"{self.web.url}{self.subject}/{step}")

    def send(self, **fields):
        self.fill(fields)
        self.press(re.compile(f"^(Upload|Continue|{CONFIRM})$"))

    def give(self, name, rows=None, **fields):
        if rows:
            write_table(name, rows)
        self.open("data")
        self.send(**{"data.upload": name}, **fields)

    def use(self, **uses):
        for column, use in uses.items():
            self.tab.get_by_label(f"Use of {column}").select_option(use)

    @property
    def suite(self):
        return self.web.api.get(self.subject).json()["suite"]

    @property
    def keys(self):
        return {
            key: value for key, value in self.suite["subject"].items() if key not in ("name", "type", "data")
        }

    @property
    def said(self):
        return "\n".join(self.tab.locator(".alert").all_inner_texts())


def model_at(server):
    return {"url": server.url, "template": '{"records": {{records}}}', "label_path": "$.labels[*]"}
