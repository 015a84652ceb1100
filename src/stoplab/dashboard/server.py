"""The HTTP side of the dashboard."""

import mimetypes
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from stoplab.common.errors import StoplabError
from stoplab.dashboard.examiner import Examiner
from stoplab.dashboard.guard import guarded
from stoplab.dashboard.requests import EpisodeRequest, StepRequest

ADDRESS = "127.0.0.1"
MAX_QUESTION_BYTES = 65_536
PAGE = Path(__file__).parent / "page"


@contextmanager
def serving(examiner: Examiner, port: int = 0) -> Iterator[str]:
    """Serve the dashboard from a thread while the block runs. Yields its address, which holds a new token."""
    try:
        listener = socket.create_server((ADDRESS, port))
    except OSError as error:
        raise StoplabError(f"Cannot listen on port {port}: {error.strerror}. Leave out --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or each answer waits 40 ms for an ACK
    token = secrets.token_urlsafe(24)
    config = uvicorn.Config(
        application(examiner, token),
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="dashboard", daemon=True)
    with listener:
        thread.start()
        threading.Thread(target=examiner.warm_up, name="warm-up", daemon=True).start()
        try:
            yield f"http://{ADDRESS}:{listener.getsockname()[1]}/{token}/"
        finally:
            server.should_exit = True
            thread.join()
            examiner.close()


def application(examiner: Examiner, token: str) -> ASGIApp:
    # Windows takes these types from its registry, where they are often wrong, and a browser then refuses the file.
    for suffix, media_type in {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}.items():
        mimetypes.add_type(media_type, suffix)
    routes = [
        Route("/api/catalog", lambda request: _json(examiner.catalog())),
        _answering("/api/episode", EpisodeRequest, examiner.episode),
        _answering("/api/step", StepRequest, examiner.step),
        _answering("/api/what-if", EpisodeRequest, examiner.what_if),
        Mount("/", StaticFiles(directory=PAGE, html=True)),
    ]
    app = Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers={StoplabError: _mistake})
    return guarded(app, token)


def _answering(path: str, schema: type[BaseModel], answer: Callable[[Any], Any]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            parsed = schema.model_validate_json(await request.body())
        except ValidationError as invalid:
            problem = invalid.errors()[0]
            raise StoplabError(f"{'.'.join(map(str, problem['loc'])) or 'The request'}: {problem['msg']}.") from None
        return _json(await run_in_threadpool(answer, parsed))

    return Route(path, endpoint, methods=["POST"], max_body_size=MAX_QUESTION_BYTES)


def _json(answer: Any) -> Response:
    """Bytes become base64, and a number that is not finite becomes null."""
    return Response(msgspec.json.encode(answer, enc_hook=lambda array: array.tolist()), media_type="application/json")


def _mistake(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 400)
