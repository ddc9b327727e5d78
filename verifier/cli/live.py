"""The live progress line on standard error, and the handling of Ctrl-C."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from frontends.errors import InputError
from verifier.cli.status import Status
from verifier.cli.streams import tell
from verifier.report.wording.progress import progress_in_words
from verifier.results import Progress

_ECHO = 0.1
"""The seconds in which a second SIGINT is the same key press, passed on by a wrapper such as `timeout`."""


@contextmanager
def cancel_on_interrupt(has_result: Callable[[], bool] = lambda: True) -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl-C sets. Exit on a second Ctrl-C, or on the first if there is no result yet."""
    cancel = threading.Event()
    pressed: list[float] = []

    def interrupt(*_: object) -> None:
        pressed.append(time.monotonic())
        if len(pressed) == 1:
            cancel.set()
            if not has_result():
                raise KeyboardInterrupt
        elif pressed[-1] - pressed[0] > _ECHO:
            os._exit(Status.INTERRUPTED)

    if threading.current_thread() is not threading.main_thread():
        yield cancel
        return
    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield cancel
    except InputError:
        if cancel.is_set():  # the user asked to stop before the refusal came
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def live_bounds(
    eps: float, cancel: threading.Event, preface: Sequence[str]
) -> Iterator[Callable[[Progress], None]]:
    """Yield a progress callback. If the search takes over a second, a thread shows its bounds on standard error.

    The `preface` lines are held back for that second, so that a request that is refused prints only its error.
    """
    start = time.monotonic()
    latest: Progress | None = None

    def record(progress: Progress) -> None:
        nonlocal latest
        latest = progress

    with live_line(lambda: progress_line(start, cancel, progress_in_words(latest, eps)), preface):
        yield record


def progress_line(start: float, cancel: threading.Event, doing: str) -> str:
    doing = "stopping; Ctrl-C again to end at once" if cancel.is_set() else doing
    return f"{time.monotonic() - start:.0f} s: {doing}"


@contextmanager
def live_line(line: Callable[[], str], preface: Sequence[str] = ()) -> Iterator[None]:
    """Keep `line()` up to date on standard error, once the work has lasted a second."""

    def show(done: threading.Event) -> None:
        nonlocal preface
        if not done.wait(1):
            tell(*preface)
            preface = ()
            on_terminal = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
            (_redraw if on_terminal else _log)(line, done)

    with displaying(show):
        yield
    tell(*preface)


@contextmanager
def displaying(show: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run `show` on its own thread during the block. It must return once the event that it is given is set."""
    done = threading.Event()
    display = threading.Thread(target=show, args=(done,), daemon=True)
    display.start()
    try:
        yield
    finally:
        done.set()
        display.join()


def _log(line: Callable[[], str], done: threading.Event) -> None:
    pause = 2
    while not done.wait(pause):
        tell(line())
        pause = min(2 * pause, 60)


def _redraw(line: Callable[[], str], done: threading.Event) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(stderr=True)
    live = Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    with suppress(OSError), live:
        live.console.show_cursor()  # a second Ctrl-C leaves no time to bring it back
        while not done.is_set():
            live.update(Text(line(), no_wrap=True, overflow="ellipsis"), refresh=True)
            done.wait(0.2)
