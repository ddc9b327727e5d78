"""Middleware that admits only requests that carry the token, come from this site and have a bounded size."""

import hashlib
import hmac
from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from frontends.errors import InputError
from verifier.web.refusals import ForbiddenError, TooLargeError, UnknownUserError

_HOSTS = ("127.0.0.1", "localhost")
_LARGEST_DOCUMENT = 1 << 20
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(
        self, app: ASGIApp, token: str, largest_upload: int, refusal: Callable[[Request, Exception], Response]
    ) -> None:
        self._app, self._token, self._largest, self._refusal = app, token, largest_upload, refusal
        # Cookies ignore ports, so two servers need two names.
        self._cookie = f"probverify-{hashlib.sha256(token.encode()).hexdigest()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope)
        try:
            answer: ASGIApp = self._answer_to(request) or self._app
        except InputError as error:
            answer = self._refusal(request, error)
        return await answer(scope, receive, sending)

    def _answer_to(self, request: Request) -> Response | None:
        """Raise if the request is refused. Return a redirect if it logs in, or None to let the application answer."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        name, _, port = host.partition(":")
        if name not in _HOSTS or not (port or "80").isdecimal():
            raise ForbiddenError("the server answers only to 127.0.0.1 and localhost")
        if origin not in (None, f"http://{host}"):
            raise ForbiddenError("the request comes from another site")
        if request.scope["path"].startswith("/static/"):
            return None
        if request.scope["path"] == "/" and self._is_token(request.query_params.get("token", "")):
            response = RedirectResponse("/", 303)
            response.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
            return response
        if not self._is_token(request.headers.get("authorization", "").removeprefix("Bearer ")):
            if not self._is_token(request.cookies.get(self._cookie, "")):
                raise UnknownUserError(
                    "the token is missing or wrong; open the link that `verify serve` printed"
                )
            if request.method not in ("GET", "HEAD") and origin is None:
                raise ForbiddenError("a request that has the token in a cookie must name its origin")
        self._check_size(request)
        return None

    def _is_token(self, text: str) -> bool:
        return hmac.compare_digest(text.encode(errors="replace"), self._token.encode())

    def _check_size(self, request: Request) -> None:
        """Refuse a request whose Content-Length is too large. The HTTP server reads no more than that length."""
        if "transfer-encoding" in request.headers:
            raise TooLargeError("a request must state its Content-Length")
        is_upload = request.headers.get("content-type", "").startswith("multipart/form-data")
        limit = self._largest if is_upload else _LARGEST_DOCUMENT
        if int(request.headers.get("content-length", 0)) > limit:
            raise TooLargeError(
                f"an upload may have up to {self._largest / 1e6:,.0f} MB; use a smaller file, or see --max-upload"
                if is_upload
                else "a request may have up to 1 MiB; upload large things as files"
            )
