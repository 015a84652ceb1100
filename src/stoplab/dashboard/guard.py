"""Who may read the dashboard: only a page that was opened at the address which the command printed."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, so that an SSH tunnel works. Another site's name that resolves to 127.0.0.1 is refused.
OWN_HOSTS = ("127.0.0.1", "localhost")
HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def guarded(app: ASGIApp, token: str) -> ASGIApp:
    """Let through the requests with our own Host, no foreign Origin, and the token as the path's first part."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        refusal = _refusal(Headers(scope=scope), scope["path"], token)
        await (PlainTextResponse(refusal, 403) if refusal else app)(scope, receive, send_with_headers)

    return guard


def _refusal(headers: Headers, path: str, token: str) -> str | None:
    host = headers.get("host", "")
    if host.partition(":")[0] not in OWN_HOSTS:
        return "The dashboard answers only at 127.0.0.1 and localhost."
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return "The dashboard does not answer other web pages."
    if not secrets.compare_digest(path.removeprefix("/").partition("/")[0].encode(), token.encode()):
        return "Open the whole address that stoplab dashboard printed. It has a new token at each start."
    return None
