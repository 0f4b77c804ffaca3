"""The HTTP routes, and the checks that keep patients' images from anyone without the address."""

import logging
import secrets
import zlib
from typing import Any

from flask import Blueprint, Flask, Response, abort, redirect, request
from flask.typing import ResponseReturnValue
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from vasculum.errors import ImageError, VasculumError
from vasculum.pipeline import MEASURED_MASKS
from vasculum.reviewing.changes import ChangeRequest, ImageRequest, RefusalError
from vasculum.reviewing.pictures import encode_mask_layer
from vasculum.reviewing.session import ReviewSession, StaleRevisionError

logger = logging.getLogger(__name__)

_MAX_REQUEST_BYTE_COUNT = 2**21
_RESPONSE_HEADERS = {
    "Cache-Control": "no-store",  # no photograph stays in the browser's cache on disk
    "Referrer-Policy": "same-origin",  # the address holds the token
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_STALE_MESSAGE = (
    "Another tab or program has changed this image, so your change was not saved. "
    "This is its present state."
)


def create_app(session: ReviewSession, port: int, token: str, launch_token: str = "") -> Flask:
    """Return the WSGI application.

    Args:
        session: What it serves.
        port: The port that the `Host` header must name.
        token: The first segment of every path. Unlike a cookie, it reaches no other local port.
        launch_token: A path that redirects to the page once. It is the one to give a browser on
            its command line, which other users of the machine can read.
    """
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTE_COUNT
    app.register_blueprint(_create_routes(session), url_prefix=f"/{token}")
    hosts, launch_paths = {f"127.0.0.1:{port}", f"localhost:{port}"}, {f"/{launch_token}"} - {"/"}

    @app.before_request
    def check_request() -> ResponseReturnValue | None:
        # A foreign `Host` is DNS rebinding, and a foreign `Origin` is another site's script.
        host = request.headers.get("Host")
        if host not in hosts or request.headers.get("Origin") not in (None, f"http://{host}"):
            abort(403, f"Only the page at 127.0.0.1:{port} may use this server.")
        if request.path in launch_paths:
            launch_paths.clear()
            return redirect(f"/{token}/")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that vasculum review printed.")
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_RESPONSE_HEADERS)
        return response

    app.register_error_handler(Exception, _describe_error)
    return app


def _create_routes(session: ReviewSession) -> Blueprint:
    """A path from a request is only ever a key into the session's listings."""
    routes = Blueprint("review", __name__)

    @routes.get("/")
    def get_page() -> str:
        return session.render_page()

    @routes.get("/report/table/<name>")
    def get_chunk(name: str) -> Response:
        script = zlib.decompress(session.chunks.get(name) or abort(404))
        return Response(script, mimetype="text/javascript")

    @routes.get("/report/photographs/<path:name>.jpg")
    def get_photograph(name: str) -> Response:
        jpeg = session.pictures.encode_photograph(session.records.get(name) or abort(404))
        return Response(jpeg or abort(404), mimetype="image/jpeg")

    @routes.get("/report/thumbnails/<path:name>.jpg")
    def get_thumbnail(name: str) -> Response:
        record = session.records.get(name) or abort(404)
        vessels_path = session.resolve_path(f"vessels/{record.name}")
        return Response(
            session.pictures.encode_thumbnail(record, vessels_path), mimetype="image/jpeg"
        )

    @routes.get("/report/<layer>/<path:name>.png")
    def get_layer(layer: str, name: str) -> Response:
        if layer not in MEASURED_MASKS or name not in session.records:
            abort(404)
        path = session.resolve_path(f"{layer}/{session.records[name].name}")
        return Response(encode_mask_layer(layer, path), mimetype="image/png")

    @routes.get("/<path:name>.webp")
    def get_pair_picture(name: str) -> Response:
        if f"{name}.webp" not in session.pair_pictures:
            abort(404)
        return Response(session.resolve_path(f"{name}.webp").read_bytes(), mimetype="image/webp")

    @routes.get("/api/row")
    def get_row() -> dict[str, Any]:
        return {"row": session.read_row(request.args["image"])}

    @routes.post("/api/prepare")
    def prepare_editor() -> dict[str, Any]:
        session.prepare_editor(ImageRequest.model_validate(request.json).image)
        return {}

    @routes.post("/api/change")
    def apply_change() -> ResponseReturnValue:
        change_request = ChangeRequest.model_validate(request.json)
        try:
            return {"row": session.apply_change(change_request)}
        except StaleRevisionError:
            return {"error": _STALE_MESSAGE, "row": session.read_row(change_request.image)}, 409

    return routes


def _describe_error(error: Exception) -> ResponseReturnValue:
    match error:
        case HTTPException():
            return {"error": error.description}, error.code or 500
        case ValidationError():
            return {"error": f"Invalid request: {error.errors()[0]['msg']}."}, 400
        case RefusalError():
            return {"error": str(error)}, 422
        case ImageError():
            return {"error": f"Invalid mask: {error}."}, 422
        case VasculumError():
            return {"error": str(error)}, 503
        case OSError():
            return {"error": f"A file cannot be read or written: {error.strerror}."}, 503
    logger.error(f"{request.endpoint} raised {error!r}; please report this.")
    return {"error": f"Unexpected {error!r}. Please report this."}, 500
