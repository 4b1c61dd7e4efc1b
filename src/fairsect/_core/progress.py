"""Progress reports from long computations.

Library code announces what it is doing with `stage` or `track`. Nothing happens unless a caller,
such as the command line, has set `listener` to a function that displays the progress.
"""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from operator import truediv
from typing import TypeVar

T = TypeVar("T")

# A listener receives the name of a stage, and a function that it may call at any time to get the
# fraction of the stage that is complete (None if that is unknown).
Listener = Callable[[str, Callable[[], float | None]], None]

listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def stage(name: str, share_done: Callable[[], float | None] = lambda: None) -> None:
    """Tell the listener, if there is one, that the work is now at the stage called `name`."""
    notify = listener.get()
    if notify is not None:
        notify(name, share_done)


def track(name: str, items: Sequence[T]) -> Iterator[T]:
    """Yield the items, reporting before each one the fraction that has been completed."""
    for completed, item in enumerate(items):
        stage(name, partial(truediv, completed, len(items)))
        yield item
