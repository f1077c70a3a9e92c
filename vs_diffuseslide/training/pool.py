"""Material that costs more to prepare than a step does, and so serves for many."""

from collections.abc import Callable
from random import Random

from ..memo import Memo


class Pool[Item]:
    """A window that slides along an endless series, by one item in every few steps.

    An item depends only on the seed and its number, so a resumed run finds the same ones.
    """

    def __init__(
        self, make: Callable[[Random, int], Item], seed: str, size: int, steps_each: int
    ) -> None:
        """`make` is told the step at which its item joins."""
        self._make, self._seed, self._size, self._steps_each = make, seed, size, steps_each
        self._items = Memo[int, Item](size + 2)

    def draw(self, rng: Random, step: int) -> Item:
        # The window starts small and grows quickly, so that the first steps are not all waiting.
        newest = step // self._steps_each + min(step, self._size - 1)
        n = rng.randint(max(0, newest - self._size + 1), newest)
        joins = max(0, n - self._size + 1) * self._steps_each
        return self._items.get(n, lambda: self._make(Random(f"{self._seed} {n}"), joins))
