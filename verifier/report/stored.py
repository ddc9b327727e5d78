"""Rebuilds a result object from the JSON that a command printed."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import cache
from math import nan
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from verifier.fairness_results import FairnessResult
from verifier.results import LocalResult, Profile, Result

_fields = cache(get_type_hints)


def restored(document: Mapping[str, Any] | None) -> Result | Profile | None:
    """Rebuild a `Result` or `Profile` from its JSON document, or return None for any other document."""
    if document is None or "question" not in document:
        return None
    kinds = {"curves": Profile, "rows": LocalResult, "attributes": FairnessResult}
    kind = next((kind for key, kind in kinds.items() if key in document), Result)
    answer: Result | Profile = _built(kind, document)
    return answer


def _built(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(kind, UnionType):
        return _built(get_args(kind)[0], value)
    if get_origin(kind) is tuple:
        if is_dataclass(item := get_args(kind)[0]):
            return tuple(_built(item, each) for each in value)
        return tuple(nan if each is None else each for each in value)
    if isinstance(kind, type) and is_dataclass(kind):
        given = {name: _built(hint, value[name]) for name, hint in _fields(kind).items() if name in value}
        return kind(**given)
    return value
