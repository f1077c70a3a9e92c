"""The one thread that torch works on, and how its work is watched and stopped."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import cache
from traceback import extract_tb

import torch

from ..errors import Refusal
from ..runtime.devices import choose_device, is_out_of_memory
from .settings import Options

log = logging.getLogger("vs_diffuseslide")

_QUIET_SECONDS = 30
_TRACEBACK_DEPTH = 8


@cache
def _thread(device: torch.device) -> ThreadPoolExecutor:
    """One for all jobs on a device. torch keeps a thread pool and caches for each thread that calls
    it, and the allocator keeps a heap, so memory would otherwise grow with every job."""
    return ThreadPoolExecutor(1, "diffuseslide")


class Worker:
    def __init__(self, options: Options) -> None:
        self.device = choose_device(options.device)
        self.report: Callable[[str], None] = self._log
        """Told how far a long piece of work has come. A progress bar may take this over."""
        self.failure: Exception | None = None
        """The first error in rendering. VapourSynth passes on only an error's text."""
        self._pretrained = options.pretrained
        self._cancelled = threading.Event()
        self._logged = time.monotonic()

    def run[Result](self, work: Callable[[], Result]) -> Result:
        return self.result(self.submit(work))

    def submit[Result](self, work: Callable[[], Result]) -> Future[Result]:
        def task() -> Result:
            self.check()
            with torch.inference_mode():
                return work()

        return _thread(self.device).submit(task)

    def result[Result](self, work: Future[Result]) -> Result:
        try:
            return work.result()
        except Exception as error:
            if is_out_of_memory(error):
                error = self._out_of_memory()
            self.failure = self.failure or error
            # VapourSynth cuts a long traceback short, and the message at its end would be lost.
            innermost = None if isinstance(error, Refusal) else error.__traceback__
            while innermost and len(extract_tb(innermost)) > _TRACEBACK_DEPTH:
                innermost = innermost.tb_next
            raise error.with_traceback(innermost) from error.__cause__

    def cancel(self) -> None:
        """Make the work in hand, and all later requests, fail quickly."""
        self._cancelled.set()

    def check(self, progress: str | None = None) -> None:
        """Long work calls this between its steps."""
        if self._cancelled.is_set():
            raise CancelledError
        if progress:
            self.report(progress)

    def _log(self, progress: str) -> None:
        if time.monotonic() - self._logged > _QUIET_SECONDS:
            self._logged = time.monotonic()
            log.warning("vs-diffuseslide: %s", progress)

    def _out_of_memory(self) -> Refusal:
        remedy = (
            "use preset fast or another device"
            if not self._pretrained
            else "lower the settings scale and decode_chunk, to 0.6 and 1 for example"
        )
        return Refusal(
            f"{self.device} ran out of memory: close other programs that use it, or {remedy}"
        )
