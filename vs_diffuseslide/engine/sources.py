"""The source frames that the engine is handed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..ops.filters import Size
from ..ops.layout import Layout, Samples


@dataclass(frozen=True)
class Source:
    planes: Sequence[Samples]
    layout: Layout
    ends_shot: bool = False
    starts_shot: bool = False
    duration: Fraction | None = None
    protect: "Source | None" = None
    """A mask, white where the picture must not move."""
    transfer: int = 2
    """Its number in ITU-T H.273."""

    @property
    def size(self) -> Size:
        return self.planes[0].shape[0], self.planes[0].shape[1]

    def equals(self, other: "Source") -> bool:
        """Frames on a GPU are not compared, since the host would have to wait for the answer."""
        if not getattr(self.planes[0], "is_cpu", True):
            return False
        both = list(zip(*(map(np.asarray, x.planes) for x in (self, other)), strict=False))
        # A few rows settle it for nearly all frames.
        return all(bool((a[::step] == b[::step]).all()) for step in (61, 1) for a, b in both)


@dataclass(frozen=True)
class Chunk:
    sources: Mapping[int, Source]
    """Consecutive ones, by their place in the timeline."""
    drafts: Mapping[int, Source] = field(default_factory=dict)
    """The user's own first guesses, by output frame."""


class Pair(NamedTuple):
    """Two source frames to interpolate between. Any that lie between them are repeats."""

    first: int
    second: int
