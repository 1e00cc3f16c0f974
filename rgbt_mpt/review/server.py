"""The review page's HTTP server. It listens on loopback and refuses other origins."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from flask import Flask, Response, abort, request
from pydantic import BaseModel, ConfigDict, Field
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.text_formats import validate_fields
from rgbt_mpt.frames import Array
from rgbt_mpt.learning.data.review_log import Box, ReviewStep
from rgbt_mpt.review import views
from rgbt_mpt.review.session import NotFoundError, ReviewSession

HOST = "127.0.0.1"
MAX_PORT = 65535
REVISION_HEADER = "X-Revision"
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _GroupRequest(_Request):
    scope: Literal["cluster", "track"]
    id: int
    is_person: bool


class _BoxRequest(_Request):
    frame: str
    id: str = Field(max_length=64)
    is_person: bool
    xyxy: Box | None = None


class _CropRequest(_Request):
    frame: str
    x: float
    y: float
    width: float = Field(gt=0)
    height: float = Field(gt=0)


class _SharedSession:
    """Serializes access to the session, and loads it again when its files were replaced."""

    def __init__(self, directory: Path) -> None:
        self.session = ReviewSession(directory)
        self._lock = threading.Lock()

    @contextmanager
    def acquire(self) -> Iterator[ReviewSession]:
        """Abort with 409 if the page was loaded from another labeling of the data set."""
        with self._lock:
            if self.session.is_stale:
                self.session = ReviewSession(self.session.directory)
            revision = request.headers.get(REVISION_HEADER)
            if revision != self.session.revision and (revision or request.method == "POST"):
                abort(409, "the data set was labeled again; reload the page")
            yield self.session


def review_labels(dataset: Path | str, port: int = 0) -> None:
    """Serve the review page of `dataset` until interrupted. `port` 0 selects a free port."""
    if not 0 <= port <= MAX_PORT:
        raise BadInputError(f"port is {port}, expected 0 to {MAX_PORT}")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server(HOST, port, create_app(Path(dataset)), threaded=True)
    print(f"Open http://{HOST}:{server.port}/ and end with Ctrl-C.", flush=True)
    server.serve_forever()


def create_app(directory: Path) -> Flask:
    app, shared = Flask(__name__), _SharedSession(directory)
    _add_guards(app)

    @app.get("/")
    def get_page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/groups")
    def get_groups() -> views.Document:
        with shared.acquire() as session:
            groups = views.describe_groups(session, request.args.get("cluster", type=int))
            return {"groups": groups, **views.describe_session(session)}

    @app.get("/api/frames")
    def get_frames() -> views.Document:
        """Return the frame list and the frame `name`, or else the list's first frame."""
        with shared.acquire() as session:
            frames, name = views.describe_frames(session), request.args.get("name", "")
            name = name if name in session.state.samples else frames[0]["name"]
            frame = views.describe_frame(session, name)
            return {"frames": frames, "frame": frame, **views.describe_session(session)}

    @app.get("/frame.png")
    def get_frame_image() -> Response:
        return _encode_png(shared.session.load_image(request.args["frame"]))

    @app.get("/crop.png")
    def get_crop_image() -> Response:
        crop = validate_fields(_CropRequest, request.args.to_dict(), "crop")
        region = np.array([crop.x, crop.y, crop.x + crop.width, crop.y + crop.height])
        return _encode_png(views.render_crop(shared.session.load_image(crop.frame), region))

    @app.post("/api/decide-group")
    def decide_group() -> views.Document:
        body = validate_fields(_GroupRequest, request.get_json(), "decision")
        with shared.acquire() as session:
            return _describe_step(session.decide_group(body.scope, body.id, body.is_person))

    @app.post("/api/decide-box")
    def decide_box() -> views.Document:
        body = validate_fields(_BoxRequest, request.get_json(), "decision")
        with shared.acquire() as session:
            step = session.decide_box(body.frame, body.id, body.is_person, body.xyxy)
            return _describe_step(step)

    @app.post("/api/undo")
    def undo_step() -> views.Document:
        request.get_json()  # Requires a content type that a cross-site form cannot send.
        with shared.acquire() as session:
            return _describe_step(session.state.undo_step())

    return app


def _add_guards(app: Flask) -> None:
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=1 << 16)

    @app.before_request
    def refuse_other_origins() -> None:
        own_origin = f"http://{request.host}"
        is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if request.headers.get("Origin", own_origin) != own_origin or (
            is_foreign and request.path != "/"
        ):
            abort(403)

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(_SECURITY_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def report_http_error(error: HTTPException) -> tuple[views.Document, int]:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(BadInputError)
    def report_bad_input(error: BadInputError) -> tuple[views.Document, int]:
        return {"error": str(error)}, 404 if isinstance(error, NotFoundError) else 400

    @app.errorhandler(OSError)
    def report_file_error(error: OSError) -> tuple[views.Document, int]:
        return {"error": str(error)}, 500


def _describe_step(step: ReviewStep | None) -> views.Document:
    return {"description": step and step.description}


def _encode_png(image: Array) -> Response:
    return Response(cv2.imencode(".png", image)[1].tobytes(), mimetype="image/png")
