"""A tester as an HTTP service: a blank in an optional column must not change the label.

Run `python missing_values.py PORT`, then `verify testers add http://127.0.0.1:PORT`.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

DECLARATION = {
    "schema": 1,
    "name": "missing_values",
    "subject": "tabular",
    "description": "Leaving out an optional column does not change the label.",
    "parameters": [
        {
            "name": "optional",
            "type": "columns",
            "required": True,
            "description": "The columns that may be blank.",
        },
        {
            "name": "cases",
            "type": "integer",
            "default": 200,
            "least": 1,
            "description": "The most rows to try.",
        },
    ],
    "samples": ["row", "row with a blank"],
    "reference": {"column": "The column that was left out."},
    "advice": "Fill in blanks from the other columns, or train on rows that have them.",
}


def generate(request: Json) -> Json:
    given = request["task"]["parameters"]
    cases = [
        {"samples": [row, row | {column: None}], "reference": {"column": column}}
        for row in request["data"]["data"]["samples"][: given["cases"]]
        for column in given["optional"]
        if row[column] is not None
    ]
    return {"cases": cases}


def judgement(case: Json) -> Json:
    before, after = (each["label"] for each in case["predictions"])
    if before == after:
        return {"outcome": "passed"}
    text = f"Without {case['reference']['column']}, {before} turns into {after}."
    return {"outcome": "failed", "explanation": text, "lessons": [[1, before]]}


STEPS = {
    "/declaration": lambda _: DECLARATION,
    "/generate": generate,
    "/judge": lambda request: [judgement(case) for case in request["cases"]],
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path not in STEPS:
            self.send_error(404)
            return
        reply = json.dumps(STEPS[self.path](request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 0), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
