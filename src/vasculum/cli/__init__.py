"""The command: a thin layer over the Python API, one module for each subcommand."""

import errno
import logging
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from vasculum.cli import (
    compare,
    demo,
    evaluate,
    measure,
    models,
    networks,
    report,
    reproduce,
    review,
    segment,
    summarize,
    train,
)
from vasculum.cli.help_format import PlainHelpCommand
from vasculum.errors import UsageError, VasculumError
from vasculum.version import __version__

logger = logging.getLogger(__name__)

_TRACEBACK_VARIABLE = "VASCULUM_TRACEBACK"
_INVALID_PATH_ERRORS = (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    demo.demo,
    segment.segment,
    measure.measure,
    report.report,
    review.review,
    summarize.summarize,
    compare.compare,
    train.train,
    evaluate.evaluate,
    reproduce.reproduce,
    models.models,
    networks.networks,
):
    app.command(cls=PlainHelpCommand)(command)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"vasculum {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find the blood vessels in photographs of the retina, and measure them.

    Example: vasculum measure photos/ -o out/
    """


def main() -> None:
    """Run the command. Exit with 0 if no input failed, 1 if some did, and 2 for an invalid call."""
    # A job scheduler's SIGTERM unwinds like Ctrl-C, so that tables are written and workers exit.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    try:
        app(prog_name="vasculum")
    except Exception as error:
        if os.environ.get(_TRACEBACK_VARIABLE):
            raise
        logger.error(f"Error: {_describe_error(error)}")
        sys.exit(2 if isinstance(error, (UsageError, *_INVALID_PATH_ERRORS)) else 1)


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{error.strerror}. Free some disk space, then repeat the command."
    if isinstance(error, OSError) and error.filename:
        path = Path(str(error.filename))
        # The user knows the directory, but not the hidden temporary and lock files in it.
        shown_path = path.parent if path.name.startswith(".") else path
        return f"{shown_path}: {error.strerror}. Correct that, or choose another path."
    if isinstance(error, VasculumError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Close other programs, or use fewer --workers or smaller images."
    return (
        f"unexpected {error!r}. An input or a stored file may be damaged. If none is, set "
        f"{_TRACEBACK_VARIABLE}=1, repeat the command and report its output."
    )
