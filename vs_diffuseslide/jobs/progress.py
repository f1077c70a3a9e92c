"""The progress bar."""

import logging
from typing import Self

from tqdm import tqdm


class Progress:
    def __init__(self, total: int | None, before: int = 0) -> None:
        quiet = not logging.getLogger("vs_diffuseslide").isEnabledFor(logging.WARNING)
        self._bar = tqdm(total=total, initial=before, unit="frame", smoothing=0.02, disable=quiet)
        self._warm = False
        self.say("preparing the network")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def say(self, text: str) -> None:
        self._bar.set_postfix_str(text)

    def add(self, frames: int) -> None:
        self._bar.set_postfix_str("", refresh=False)
        self._bar.update(frames)

    def step(self, new: bool = True) -> None:
        """The wait for the first `new` frame, while the network is compiled, is not counted."""
        if new and not self._warm and not self._bar.disable:
            self._warm, done = True, self._bar.n
            self._bar.reset()
            self._bar.initial = self._bar.n = self._bar.last_print_n = done
        self.add(1)
