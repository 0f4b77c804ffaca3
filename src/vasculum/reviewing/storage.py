"""Opens the result directory for one request at a time, and keeps its CSV files up to date."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vasculum.batch.csv_export import write_measurement_tables
from vasculum.batch.database import open_database
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.table_files import write_results_table
from vasculum.errors import VasculumError

logger = logging.getLogger(__name__)

_MIN_DELAY_SECONDS = 0.5
_DELAY_PER_WRITE_SECOND = 20  # requests wait during a write, which takes long in a large study


class ReviewStorage:
    """A result directory that is locked only during a request, so other commands can use it."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._lock = directory, threading.RLock()
        self._timer: threading.Timer | None = None
        self._delay_seconds = _MIN_DELAY_SECONDS

    @contextmanager
    def open_store(self) -> Iterator[MaskStore]:
        """Yield the directory's store, or raise `UsageError` if another process has it open."""
        with self._lock, open_database(self._directory) as database:
            yield MaskStore(self._directory, database)

    def schedule_tables(self) -> None:
        """Write the CSV files soon. Until then, a change is only in the database and the masks."""
        with self._lock:
            if not self._timer:
                self._timer = threading.Timer(self._delay_seconds, self.write_pending_tables)
                self._timer.daemon = True
                self._timer.start()

    def write_pending_tables(self) -> None:
        """Write the CSV files now, if that is scheduled."""
        with self._lock:
            if not self._timer:
                return
            self._timer.cancel()
            self._timer = None
            try:
                self.write_tables()
            except (VasculumError, OSError) as error:
                logger.warning(f"Your changes are saved, but not yet in measurements.csv: {error}")

    def write_tables(self) -> None:
        """Write the CSV files."""
        start_time = time.monotonic()
        with self.open_store() as store:
            write_measurement_tables(store)
            write_results_table(store)
        duration = time.monotonic() - start_time
        self._delay_seconds = max(_MIN_DELAY_SECONDS, _DELAY_PER_WRITE_SECOND * duration)
