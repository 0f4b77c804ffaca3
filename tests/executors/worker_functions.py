"""Functions for worker processes to import."""

import os
import signal
import sys
import time

from vasculum.errors import UsageError


def add_offset(offset, number):
    return offset + number


def square_unless_negative(number):
    if number < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return number**2


def crash_once(marker_path):
    if not marker_path.exists():
        marker_path.touch()
        os._exit(139)
    return "recovered"


def raise_usage_error():
    raise UsageError("Invalid device 'gpu'.")


def exit_with_message():
    print("libexample.so is missing", file=sys.stderr, flush=True)
    os._exit(3)


class TwoArgumentError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


def raise_two_argument_error(item):
    raise TwoArgumentError("cannot", "unpickle")


def wait_for_path(path):
    while not path.exists():
        time.sleep(0.01)


def write_pid_and_block(path):
    path.write_text(f"{os.getpid()}\n")
    time.sleep(600)


def print_and_signal(item):
    os.write(1, b"library output\n")
    os.write(2, b"library warning\n")
    signal.raise_signal(signal.SIGINT)
    signal.raise_signal(signal.SIGTERM)
    return sys.stdin.read(), os.environ["OPENBLAS_NUM_THREADS"]
