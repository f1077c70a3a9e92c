"""Compiling a stage with torch.compile. That takes minutes, so it is done only when asked for."""

import logging
import warnings
from contextlib import suppress
from textwrap import shorten
from typing import Any

import torch

from ..errors import Refusal
from ..ops.pairs import leaves
from .cache import cache_entry, read_cached, write_cached
from .devices import is_out_of_memory
from .eager import Stage

log = logging.getLogger("vs_diffuseslide")


class Compiler:
    """Keeps compiled kernels in the package's cache, as torch's own is a temporary folder."""

    def __init__(self, asked: bool, *key: object) -> None:
        """`key` is all that the kernels depend on, apart from the stage and its shapes."""
        self._asked, self._key = asked, key
        self._said: set[str] = set()

    def __call__(self, stage: Stage, inputs: list[Any]) -> Stage:
        """The compiled stage if it is cached or asked for, and otherwise the stage as it is."""
        entry = cache_entry(*self._key, stage, [(x.shape, x.dtype) for x in leaves(inputs)])
        cached = None
        with suppress(OSError):
            cached = torch.compiler.load_cache_artifacts(read_cached(entry))
        if cached:
            self._say("loading the network that was compiled for this frame format")
        elif self._asked:
            self._say("compiling for this GPU and frame format, which takes a few minutes")
        else:
            self._say("it runs faster after `vs-diffuseslide prepare`, or the setting compile=true")
            return stage
        try:
            compiled = _compiled(stage, inputs)
        except Exception as error:  # Triton needs a C compiler, and a card that is new enough.
            if is_out_of_memory(error):
                raise
            cause = shorten(str(error), 200)  # torch gives the cause first, and then advice.
            raise Refusal(
                f"compiling failed ({cause}): the setting compile=false runs without it"
            ) from None
        if not cached and (artifacts := torch.compiler.save_cache_artifacts()):
            write_cached(entry, artifacts[0])
        return compiled

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning("vs-diffuseslide: %s", message)


def _compiled(stage: Stage, inputs: list[Any]) -> Stage:
    # Autotuning by timing would make the order of sums, and so rounding, vary between runs.
    compiled = torch.compile(stage, fullgraph=True, dynamic=False, options={"deterministic": True})
    # torch's performance warnings are of no use to users.
    with torch._dynamo.config.patch(recompile_limit=256), warnings.catch_warnings(action="ignore"):
        compiled(*inputs)
    return compiled
