"""Ending a command when it is told to, whatever it is doing."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

STATUS = 130
_SIGNALS = [getattr(signal, x) for x in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, x)]
_GRACE_SECONDS = 1.5
"""For unwinding. After that the process just ends, which its files are made to survive."""

_told = threading.Event()


def check() -> None:
    """PyAV takes an interrupt during a read for the end of the file. This raises it again."""
    if _told.is_set():
        raise KeyboardInterrupt


@contextmanager
def interruptible() -> Iterator[None]:
    """In this block, Ctrl-C, a polite kill and a closed terminal all raise KeyboardInterrupt."""
    heard, told = socket.socketpair()
    told.setblocking(False)
    threading.Thread(target=_watch, args=[heard], daemon=True).start()
    # As under nohup, a signal that the caller has us ignore stays ignored.
    wanted = (x for x in _SIGNALS if signal.getsignal(x) != signal.SIG_IGN)
    handlers = {number: signal.signal(number, _interrupt) for number in wanted}
    wakeup, hook = signal.set_wakeup_fd(told.fileno()), sys.unraisablehook
    # PyAV would print the interrupt that it swallows.
    sys.unraisablehook = lambda lost: None if _told.is_set() else hook(lost)
    try:
        yield
    finally:
        signal.set_wakeup_fd(wakeup)
        sys.unraisablehook = hook
        for number, handler in handlers.items():
            signal.signal(number, handler)
        told.close()
        check()  # Whatever error the interrupt turned into, it is the cause.


def _interrupt(*_: object) -> None:
    _told.set()
    raise KeyboardInterrupt


def _watch(heard: socket.socket) -> None:
    """Python's handlers wait for the main thread, which may be deep in a library."""
    with heard:
        while number := heard.recv(1):
            if number[0] in _SIGNALS:
                _told.set()
                time.sleep(_GRACE_SECONDS)
                os._exit(STATUS)
