"""A bounded cache for results that are pure functions of their key."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping


class Memo[Key, Value]:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: OrderedDict[Key, Value] = OrderedDict()

    def __contains__(self, key: Key) -> bool:
        return key in self._values

    def __getitem__(self, key: Key) -> Value:
        self._values.move_to_end(key)
        return self._values[key]

    def update(self, values: Mapping[Key, Value]) -> None:
        self._values.update(values)
        while len(self._values) > self._capacity:
            self._values.popitem(last=False)

    def get(self, key: Key, compute: Callable[[], Value]) -> Value:
        if key not in self._values:
            self.update({key: compute()})
        return self[key]

    def get_all(
        self, keys: Iterable[Key], compute: Callable[[list[Key]], Mapping[Key, Value]]
    ) -> dict[Key, Value]:
        """Those that are missing are computed together."""
        wanted = dict.fromkeys(keys)
        found = {key: self[key] for key in wanted if key in self}
        if missing := [key for key in wanted if key not in found]:
            self.update(new := compute(missing))
            found |= new
        return found
