"""The `vasculum` logger, which carries all status and progress messages."""

import logging
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


@cache
def get_console() -> Console:
    """Return the console on standard error that log records and progress bars share."""
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _ConsoleHandler(logging.Handler):
    """Prints above any active progress bar, escaping control characters such as a file name's."""

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        get_console().print(
            "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
        )


def configure_logging() -> None:
    """Send INFO records to standard error, unless the application has configured the logger."""
    logger = logging.getLogger("vasculum")
    if not logger.handlers:
        logger.addHandler(_ConsoleHandler())
        logger.propagate = False
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
