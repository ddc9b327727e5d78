"""Escapes CSV cells, so that a spreadsheet never runs one as a formula."""

import re
from typing import Any

from verifier.report.wording.layout import printable

# A spreadsheet that is set to semicolons or tabs begins a new cell inside ours. The last four signs are full-width.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def inert(value: Any) -> Any:
    """Put an apostrophe wherever a spreadsheet could start a formula in a string, and spell out control codes."""
    if not isinstance(value, str):
        return value
    return _FORMULA.sub(r"\1'", re.sub(r"[^\t\r\n]+", lambda found: printable(found[0]), value))
