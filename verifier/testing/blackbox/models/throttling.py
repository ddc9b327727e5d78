"""Recognises the replies in which a service says that it is busy or still starting, and how long to wait."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

_STATUSES = (408, 420, 425, 429, 503, 509, 529)
_ERROR_HEADERS = ("x-amzn-errortype", "x-ms-error-code", "x-error-code", "grpc-message")
_IN_MILLISECONDS = ("retry-after-ms", "x-ms-retry-after-ms")
_GRPC = ("8", "14")
"""The gRPC status codes RESOURCE_EXHAUSTED and UNAVAILABLE."""
_GRPC_CODE = re.compile(r'"code"\s*:\s*(8|14)\b')
_WORDS = re.compile(
    r"""throttl(ed|ing) | rate.?(limit|exceeded) | too.?many.?(concurrent.?)?requests | slow.?down
    | resource.?exhausted | (quota|request.?limit|throughput).?exceeded
    | (model|server|service|engine).?(is\ )?(currently\ |too\ )?(overloaded|busy) | "overloaded
    | (service|temporarily).?unavailable | "unavailable"
    | model(\ \S+)?.?(is\ )?not.?ready | (is|currently|still|model)\ loading | "loading"
    | (warming|starting|waking)\ up | is\ (waking|starting|sleeping)
    | "(code|status|(original)?status_?code)"\s*:\s*"?(429|503)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_TOO_LARGE = re.compile(r"\boom\b|out of memory|larger than|too large", re.IGNORECASE)
"""Matches errors about size, which gRPC also reports as RESOURCE_EXHAUSTED but which need a smaller batch."""
_OF_AN_ERROR = {"error", "errors", "__type"}
_OF_A_STATUS = {"code", "status", "statusCode", "message", "detail", "details"}
_BUSY_CODES = ("429", "503", "resource_exhausted", "unavailable", "throttled", "loading", *_GRPC)
_READ = 4000


def is_throttled(status: int, headers: Mapping[str, str], reply: bytes, request: bytes) -> bool:
    """Return whether a reply with an error status means that the service is busy."""
    text = " ".join([*(headers.get(name, "") for name in _ERROR_HEADERS), reply[:_READ].decode("latin-1")])
    if status in _STATUSES or any(name in headers for name in ("retry-after", *_IN_MILLISECONDS)):
        return True
    if status == 403 and headers.get("x-ratelimit-remaining") == "0":
        return True
    has_code = headers.get("grpc-status") in _GRPC or (status not in (400, 422) and _GRPC_CODE.search(text))
    return bool(has_code or _has_words(text, request)) and not _TOO_LARGE.search(text)


def may_be_refusal(status: int, headers: Mapping[str, str]) -> bool:
    """Return whether an apparent throttling reply may really reject a sample: a 400 or 422 with no retry header."""
    marks = ("retry-after", "grpc-status", *_IN_MILLISECONDS, *_ERROR_HEADERS)
    return status in (400, 422) and not any(name in headers for name in marks)


def is_throttled_answer(headers: Mapping[str, str], reply: Any, request: bytes) -> bool:
    """Return whether a 200 reply reports throttling. Only error fields count, as a prediction may hold any words."""
    fields = reply if isinstance(reply, dict) else {}
    has_code = any(str(fields.get(name)).lower() in _BUSY_CODES for name in ("code", "status", "statusCode"))
    is_a_status = has_code and "message" in fields and fields.keys() <= _OF_A_STATUS
    is_error = is_a_status or any(map(fields.get, _OF_AN_ERROR))
    said = {name: fields[name] for name in fields.keys() & (_OF_AN_ERROR | _OF_A_STATUS)} if is_error else {}
    may_be_busy = is_error or "grpc-status" in headers
    return may_be_busy and is_throttled(200, headers, json.dumps(said).encode(), request)


def wait_asked(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that Retry-After asks for, or None. A date is compared with the server's own clock."""
    for name in (*_IN_MILLISECONDS, "retry-after"):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) / (1000 if name in _IN_MILLISECONDS else 1)
    if (then := _date(headers.get("retry-after", ""))) is None:
        return None
    return max((then - (_date(headers.get("date", "")) or datetime.now(UTC))).total_seconds(), 0)


def _has_words(text: str, request: bytes) -> bool:
    """Return whether a reply has throttling words that are not in the request, since an error may quote the sample."""
    sent = request.decode("latin-1").lower()
    return any(found[0].lower() not in sent for found in _WORDS.finditer(text))


def _date(text: str) -> datetime | None:
    """Parse an HTTP date, or return None. A date without a time zone is in UTC."""
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(text)
        return date if date.tzinfo else date.replace(tzinfo=UTC)
    return None
