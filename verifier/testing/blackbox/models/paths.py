"""Extracts values from a model's reply by JSONPath."""

from typing import Any

from frontends.data.messages import counted
from frontends.errors import InputError
from verifier.testing.blackbox.models.embedded import all_unwrapped, unwrapped
from verifier.testing.blackbox.models.faults import MisshapenError


class Path:
    def __init__(self, key: str, text: str) -> None:
        import jsonpath

        self._name = f"{key} {text}"
        try:
            self._path = jsonpath.compile(text)
        except (jsonpath.JSONPathError, ValueError, RecursionError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(
                f"{key} is not a JSONPath ({cause}); write one such as $.predictions[*]"
            ) from None

    def matches(self, reply: Any) -> list[Any]:
        """Return the path's matches in a reply. If there are none, look inside strings that hold JSON too."""
        if isinstance(reply, dict | list):
            return list(self._path.findall(reply) or self._path.findall(all_unwrapped(reply)))
        return [reply] * (str(self._path) == "$")  # the library would read a string as a document of its own

    def is_blank(self, reply: Any) -> bool:
        """Return whether the JSONPath ends at a null or indexes an empty list. A merely missing key gives False."""
        import jsonpath

        found, (stem, index, _) = self.matches(reply), str(self._path).partition("[0]")
        if found or not index:
            return found == [None]
        return jsonpath.findall(stem, all_unwrapped(reply)) == [[]]

    def values(self, reply: Any) -> list[Any]:
        """Return the JSONPath's matches, or the items if it points at a single list. No match raises MisshapenError."""
        found = self.matches(reply)
        if not found:
            raise MisshapenError(f"{self._name} matches nothing in the reply")
        is_single = getattr(self._path, "singular_query", lambda: False)()
        return items if is_single and isinstance(items := unwrapped(found[0]), list) else found

    def one_each(self, reply: Any, count: int) -> list[Any]:
        if count == 1 and len(found := self.matches(reply)) == 1 and isinstance(found[0], str):
            return found  # if it holds a list, all of that is about this sample
        return one_each(self.values(reply), count, self._name)


def one_each(values: Any, count: int, source: str) -> list[Any]:
    if not isinstance(values, list):
        raise MisshapenError(f"{source} gives no list")
    if len(values) != count:
        raise MisshapenError(f"{source} gives {counted(len(values), 'value')} for {counted(count, 'sample')}")
    return values
