"""What the renderer knows of an optional mode. `choice.py` picks the one that a job uses."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor

from ...timeline.chunks import ChunkGrid
from ..shots import Origin, Position, Shots


class Output(NamedTuple):
    """A finished frame, still on the device."""

    samples: list[Tensor]
    confidence: Tensor
    origin: Origin | None = None
    """If set, it replaces the origin that the frame's position gives."""


class Mode(ABC):
    grid: ChunkGrid | None = None
    """The source frames that it samples together, if that is more than the runtime's batch."""
    reach = 0
    """How many more source frames it needs on either side."""
    draft_factor = 0
    """If it reads a whole chunk of the user's draft clip, that clip's frames per source frame."""

    @abstractmethod
    def render(self, shots: Shots, n: int, position: Position) -> Output | None:
        """Output frame `n`, or None to leave it to the default path."""
