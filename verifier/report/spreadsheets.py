"""Escapes CSV cells, so that a spreadsheet never runs one as a formula."""

import re
from typing import Any

from verifier.report.wording.layout import printable

# A spreadsheet that is set to semicolons or tabs begins a new cell inside ours. The last four signs are full-width.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def inert(value: Any) -> Any:
    """Escape a CSV cell: put an apostrophe before anything that could start a formula, and escape control codes."""
    if not isinstance(value, str):
        return value
    return _FORMULA.sub(r"\1'", re.sub(r"[^\t\r\n]+", lambda found: printable(found[0]), value))
