"""Rewords a file reader's error for the web pages, whose controls differ from the suite keys that it names."""

import re

_STRAY = re.compile(
    r"; correct it((?:, or delete the line if it gives units)?)(, or name the column in [^;]*)?$"
)
_SHEETS = re.compile(r"; name one, as in \S+\.xlsx:NAME$")
_LISTS = "leave it out with ignore"


def for_a_page(message: str, type: str) -> str:
    """Replace an error's advice about suite keys with advice about the page's controls for this subject type."""
    message = _SHEETS.sub("; choose one of them in the list of files below", message)
    if type == "network":
        return message
    is_table = type == "tabular"

    def of_a_stray(found: re.Match[str]) -> str:
        other = ', or set the column\'s use to "category" or "leave out"' if found[2] and is_table else ""
        return f"; correct it{found[1]}, and upload the file again{other}"

    message = _STRAY.sub(of_a_stray, message)
    return message.replace(_LISTS, 'set its use to "leave out"' if is_table else "choose another column")
