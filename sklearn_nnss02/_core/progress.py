"""Telling the user why a first call is slow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event


@contextmanager
def announce_compilation(write: Callable[[str], object]) -> Iterator[None]:
    """Write one line when this process first has to compile a kernel inside the block."""
    with event.install_listener("numba:compile", _Announcer(write)):
        yield


class _Announcer(event.Listener):
    def __init__(self, write: Callable[[str], object]) -> None:
        self.write = write
        self.has_spoken = False

    def on_start(self, started: event.Event) -> None:
        if not self.has_spoken:
            self.has_spoken = True
            self.write("Compiling for this machine. This happens once; later runs start at once.")

    def on_end(self, ended: event.Event) -> None:
        pass
