"""Progress bars. They are drawn only on a terminal, so that logs stay plain."""

import logging
from collections.abc import Iterable
from typing import Any, Self

from tqdm import tqdm


def progress_bar(items: Iterable[Any] | None = None, shown: bool = True, **options: Any) -> Any:
    """It takes tqdm's options. `--quiet` hides it too."""
    shown &= logging.getLogger("vs_diffuseslide").isEnabledFor(logging.WARNING)
    return tqdm(items, disable=None if shown else True, **options)


class Progress:
    """Of frames."""

    def __init__(self, total: int | None, before: int = 0) -> None:
        self._bar = progress_bar(total=total, initial=before, unit="frame", smoothing=0.02)
        self.shown = not self._bar.disable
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
        """The wait for the first `new` frame, while the network is prepared, is not counted."""
        if new and not self._warm and self.shown:
            self._warm, done = True, self._bar.n
            self._bar.reset()
            self._bar.initial = self._bar.n = self._bar.last_print_n = done
        self.add(1)
