"""What the engine and the trainer know of a motion model.

Every stage takes batches, has static shapes, and reads no value back to the host. Batches of pairs
are (2N, ...). What a model passes between its own stages is any nested tuple of tensors.
"""

from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from ..ops.canvas import Picture
from ..ops.synthesis import Synthesis


class Flow(NamedTuple):
    """Optical flow from one frame to another, on a grid coarser than the picture."""

    vectors: Tensor
    confidence: Tensor
    """The logit that a vector is right."""
    hidden: Tensor
    """Model-specific recurrent state."""


class Neighbours(NamedTuple):
    """For each frame of a pair, the source frame on its other side."""

    features: Any
    flow: Flow
    """From the pair's frame to that neighbour."""
    gap: Tensor
    """The time to that neighbour, in units of the pair's own interval. 0 if there is none."""


class Noisy(NamedTuple):
    """The sampler's state: the new frame's luma at the working size, with noise in it."""

    luma: Tensor
    sigma: Tensor


class MotionModel(Protocol):
    @property
    def static(self) -> bool:
        """Whether a runtime may batch and trace its stages. If not, they run as plain torch."""

    @property
    def chance_matches(self) -> float:
        """The largest fraction of detail that its flow tracks between unrelated pictures."""

    @property
    def knows_overlays(self) -> bool:
        """Whether it moves the picture round a fixed caption, and does not drag the caption too."""

    def sigmas(self, steps: int) -> list[float]:
        """The noise levels for so many steps of the sampler, down to 0."""

    def use(self, precision: torch.dtype) -> None:
        """Set the dtype that its layers compute in."""

    def encode(self, pictures: Picture) -> Any:
        """Once for each source frame."""

    def match(self, features: Any, rounds: int) -> Flow:
        """Once for each pair: each frame's flow to the other."""

    def pair(self, pictures: Picture, features: Any, flow: Flow, neighbours: Neighbours) -> Any:
        """Once for each pair, when its neighbours' flows are known: all that `synthesize` needs."""

    def synthesize(self, paths: Any, t: Tensor, noisy: Noisy | None = None) -> Synthesis:
        """Once for each new frame, at (N, 1, 1, 1) times between 0 and 1."""
