"""The interface that every executor shares."""

import pkgutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from itertools import islice
from typing import Any

from vasculum.errors import VasculumError

type Initializer = Callable[[], object]


class WorkerCrashError(VasculumError):
    """An item crashed two worker processes in a row."""


@dataclass(frozen=True)
class LazyFunction:
    """The function at `import_path`, such as "package.module:name", imported only when called."""

    import_path: str

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Import the function and call it."""
        return pkgutil.resolve_name(self.import_path)(*arguments, **keywords)


@dataclass(frozen=True)
class Executor[R]:
    """Applies one function, which returns `R`, to items.

    Attributes:
        submit: Starts the function on one item.
        get_capacity: Returns how many items may currently be submitted but not yet yielded.
    """

    submit: Callable[[Any], Future[R]]
    get_capacity: Callable[[], int]

    def map[T](
        self,
        items: Iterable[T],
        *,
        ordered: bool = False,
        get_crash_result: Callable[[T], R] | None = None,
    ) -> Iterator[tuple[T, R]]:
        """Yield each item with its result, reading only a few `items` ahead.

        Args:
            items: The function's arguments. The objects themselves are yielded, not copies.
            ordered: Yield in the order of `items`, instead of as results are completed.
            get_crash_result: Called in this process for an item that crashed its worker twice.

        Raises:
            WorkerCrashError: If an item crashes its worker twice and `get_crash_result` is None.
            Exception: Whatever the function or the initializer raises.
        """
        remaining, pending = iter(items), dict[Future[R], T]()
        while True:
            for item in islice(remaining, max(0, self.get_capacity() - len(pending))):
                pending[self.submit(item)] = item
            if not pending:
                return
            awaited = list(islice(pending, 1 if ordered else None))
            # Without a timeout, Windows would not deliver Ctrl-C.
            for future in wait(awaited, timeout=1, return_when=FIRST_COMPLETED).done:
                item = pending.pop(future)
                if get_crash_result and isinstance(future.exception(), WorkerCrashError):
                    yield item, get_crash_result(item)
                else:
                    yield item, future.result()
