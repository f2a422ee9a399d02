"""Ctrl-C and SIGTERM: the first stops a command in good order, and nothing can hang that."""

import _thread
import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator

import typer

from oodsweep.sweeps.cli.printing import say

STATUS = 130
ECHO = 2.0
"""Seconds in which another signal is the same request: `timeout` and Slurm send several."""
DEADLINE = 60.0
"""Seconds that stopping may take."""
_SHOW_CURSOR = "\x1b[?25h"


@contextlib.contextmanager
def stoppable(message: str) -> Iterator[None]:
    """A signal interrupts the block once, since a second interrupt would land in the clean-up.

    A later signal, or the deadline, ends the process at once. That loses nothing: finished work is
    stored as it ends, and the watchdog clears Ray away.
    """
    asked: list[float] = []

    def leave(after: float) -> None:
        time.sleep(after)
        with contextlib.suppress(OSError):  # `say` takes locks, which the main thread may hold.
            os.write(2, f"{_SHOW_CURSOR if os.isatty(2) else ''}Stopped: {message}\n".encode())
        os._exit(STATUS)

    def hear(*_: object) -> None:
        if not asked:
            asked.append(time.monotonic())
            _thread.start_new_thread(leave, (DEADLINE,))  # `threading` takes locks too.
            raise KeyboardInterrupt
        if time.monotonic() - asked[0] > ECHO:
            leave(0)

    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        for number, handler in before.items():
            if handler != signal.SIG_IGN:
                signal.signal(number, hear)
        yield
    except BaseException as error:  # An interrupted import raises whatever it likes.
        if not asked and not isinstance(error, KeyboardInterrupt):
            raise
        sys.stdout.flush()
        say(message, "Stopped", errors=True)
        raise typer.Exit(STATUS) from None
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if asked else handler)
