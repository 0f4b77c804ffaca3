"""A worker process: reads pickled requests on standard input, and replies on standard output.

The first request is `(function, initializer)`, and each later one is an item. Each reply is
`(result, exception)`. The process exits as soon as its input ends, even in the middle of an item,
so it never outlives its parent.
"""

import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import IO, Any

_HEADER_BYTE_COUNT = 8


def write_message(stream: IO[bytes], message: bytes) -> None:
    """Write `message` to `stream`, preceded by its length."""
    stream.write(len(message).to_bytes(_HEADER_BYTE_COUNT))
    stream.write(message)
    stream.flush()


def read_message(stream: IO[bytes]) -> bytes:
    """Return the next message in `stream`, or raise `EOFError` if the stream ends first."""
    return _read_exactly(stream, int.from_bytes(_read_exactly(stream, _HEADER_BYTE_COUNT)))


def _read_exactly(stream: IO[bytes], byte_count: int) -> bytes:
    content = stream.read(byte_count)
    if len(content) < byte_count:
        raise EOFError
    return content


def _receive_requests(stream: IO[bytes], requests: SimpleQueue[bytes]) -> None:
    try:
        while True:
            requests.put(read_message(stream))
    finally:
        os._exit(0)


def _handle_request(handler: Callable[[Any], object], request: bytes) -> bytes:
    try:
        return pickle.dumps((handler(pickle.loads(request)), None))
    except Exception as error:
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        try:
            pickle.loads(reply := pickle.dumps((None, error)))
        except Exception:  # such as a library's exception whose constructor has other arguments
            return pickle.dumps((None, RuntimeError(repr(error))))
        return reply


def _serve_requests(requests: SimpleQueue[bytes], replies: IO[bytes]) -> None:
    handlers: list[Callable[[Any], object]] = []

    def initialize_handler(setup: tuple[Callable[..., object], Callable[[], Any] | None]) -> None:
        function, initializer = setup
        handlers.append(partial(function, initializer()) if initializer else function)

    write_message(replies, _handle_request(initialize_handler, requests.get()))
    while True:
        request = requests.get()  # after a failed initialization, the parent sends none
        write_message(replies, _handle_request(handlers[0], request))


def main() -> None:
    """Serve requests until standard input ends."""
    # A terminal or job scheduler signals the whole process group; the parent decides what stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Move the pipes to private descriptors, so that no library reads or prints on them.
    request_stream, reply_stream = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests = SimpleQueue[bytes]()
    threading.Thread(target=_receive_requests, args=(request_stream, requests), daemon=True).start()
    try:
        _serve_requests(requests, reply_stream)
    finally:
        traceback.print_exc()
        os._exit(1)  # a normal shutdown would wait for the lock that the reading thread holds


if __name__ == "__main__":
    main()
