"""`vasculum.review`: listens on the loopback interface until it is interrupted."""

import getpass
import logging
import secrets
import socket
import threading
import webbrowser
from contextlib import closing

from waitress.server import create_server

from vasculum.errors import UsageError
from vasculum.reviewing.app import create_app
from vasculum.reviewing.session import ReviewSession
from vasculum.utils.filesystem import PathLike, expand_path
from vasculum.utils.system import configure_allocator

logger = logging.getLogger(__name__)

_THREAD_COUNT = 6  # as many as a browser's connections to one host
_MAX_PORT = 65535


def review(
    directory: PathLike,
    *,
    grader: str | None = None,
    port: int = 0,
    open_browser: bool = True,
    show_unmasked: bool = False,
    model: PathLike | None = None,
    artery_vein_model: PathLike | None = None,
    disc_model: PathLike | None = None,
) -> None:
    """Serve a page for checking and correcting results on 127.0.0.1, until Ctrl-C.

    Args:
        directory: The output directory of `measure`. Every change is stored in it at once.
        grader: The name that is stored with decisions and edits; by default, the login name.
        port: 0 chooses a free one.
        open_browser: Whether to open the page. Its address is printed either way.
        show_unmasked: Also show photographs that may contain burned-in text.
        model: The one that `measure` was given, unless that is a bundled one.
        artery_vein_model: The one that `measure` was given, if any.
        disc_model: Likewise.

    Raises:
        UsageError: If `directory` has no measurements or is in use, or `port` is not free.
    """
    path = expand_path(directory)
    with _listen_on_loopback(port) as listener:
        configure_allocator(256)
        output_models = {"arteries-veins": artery_vein_model, "disc": disc_model}
        grader = grader or getpass.getuser()
        session = ReviewSession(path, grader, show_unmasked, model, output_models)
        port = listener.getsockname()[1]
        token, launch_token = secrets.token_hex(24), secrets.token_hex(24) if open_browser else ""
        app = create_app(session, port, token, launch_token)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # thumbnails always queue
        with closing(create_server(app, sockets=[listener], threads=_THREAD_COUNT)) as server:
            logger.info(f"Reviewing as {grader}. Keep this address private. Ctrl-C stops.")
            print(f"http://127.0.0.1:{port}/{token}/", flush=True)
            if open_browser:  # in a thread, since some browsers' commands do not return
                launch_address = f"http://127.0.0.1:{port}/{launch_token}"
                threading.Thread(target=webbrowser.open, args=[launch_address], daemon=True).start()
            try:
                server.run()
            finally:
                session.storage.write_pending_tables()


def _listen_on_loopback(port: int) -> socket.socket:
    if not 0 <= port <= _MAX_PORT:
        raise UsageError(f"--port must be between 0 and {_MAX_PORT}, not {port}.")
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(f"--port {port} is in use or reserved. Choose another one.") from error
