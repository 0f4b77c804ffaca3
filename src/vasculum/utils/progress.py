"""Progress reporting: a bar on a terminal, and periodic log records elsewhere."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import Protocol

import rich.progress

from vasculum.utils.log import get_console

logger = logging.getLogger(__name__)

_LOG_INTERVAL_SECONDS = 20


class ProgressCallback(Protocol):
    """Marks one item as completed; `detail` is shown after the remaining time."""

    def __call__(self, detail: str = "") -> None: ...


@contextmanager
def track_progress(
    title: str, total: int, completed: int = 0, enabled: bool = True
) -> Iterator[ProgressCallback]:
    """Yield a callback to call after each item.

    Args:
        title: What is being done, such as "Segmenting".
        total: The number of items, including those already completed.
        completed: The number of items that a previous run completed.
        enabled: False reports nothing, as does a logger level above INFO.
    """
    console, enabled = get_console(), enabled and logger.isEnabledFor(logging.INFO)
    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(),
        rich.progress.TextColumn("left  {task.fields[detail]}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not (enabled and console.is_terminal),
    )
    task = bar.add_task(title, total=total, completed=completed, detail="")
    start_time = last_log_time = time.monotonic()
    count = completed

    def advance_progress(detail: str = "") -> None:
        nonlocal count, last_log_time
        count += 1
        bar.update(task, completed=count, detail=detail)
        now = time.monotonic()
        if enabled and bar.disable and now - last_log_time > _LOG_INTERVAL_SECONDS:
            seconds_per_item = (now - start_time) / (count - completed)
            remaining = timedelta(seconds=round(seconds_per_item * (total - count)))
            logger.info(f"{title} {count}/{total}, {remaining} left  {detail}".rstrip())
            last_log_time = now

    with nullcontext() if bar.disable else bar:
        yield advance_progress
