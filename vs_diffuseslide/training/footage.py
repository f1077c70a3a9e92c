"""The form in which training takes real footage, and random excerpts of it."""

from collections.abc import Sequence
from random import Random

import torch
from torch import Tensor

from ..motion.warp import Size, resize, size_of

type Clip = Tensor
"""One shot as (frames, 3, height, width) 8-bit Y, U and V at full size."""

SIZE = (272, 448)
"""The size at which motion is estimated during training."""


def to_picture(frames: Tensor) -> Tensor:
    """8-bit YUV as the networks read it: luma from 0 to 1, chroma around 0."""
    return (frames - torch.tensor([0.0, 128.0, 128.0], device=frames.device).view(3, 1, 1)) / 255


def to_rgb(picture: Tensor) -> Tensor:
    """A picture, taken as limited-range BT.709, as RGB from -1 to 1."""
    y, u, v = picture.unbind(1)
    y = (y - 16 / 255) * (255 / 219)
    return torch.stack([y + 1.793 * v, y - 0.213 * u - 0.533 * v, y + 2.112 * u], 1) * 2 - 1


def centre(x: Tensor, size: Size) -> Tensor:
    """The middle of a picture, or as much of it as there is."""
    top, left = (max(0, n - m) // 2 for n, m in zip(size_of(x), size, strict=True))
    return x[..., top : top + size[0], left : left + size[1]]


class Excerpt:
    """Up to `pairs` gaps of `gap` frames from one clip: cropped, flipped, regraded or reversed."""

    def __init__(
        self,
        rng: Random,
        clips: Sequence[Clip],
        size: Size,
        gap: int,
        pairs: int,
        zoom: float | None = None,
        faithful: bool = False,
    ) -> None:
        """A `faithful` one is neither flipped nor regraded."""
        # Of two clips take the livelier, because still footage teaches little.
        clip = max(rng.choices(clips, k=2), key=_liveliness)
        self.gap = min(gap, len(clip) - 1)
        self.frames = min(pairs, (len(clip) - 1) // self.gap) * self.gap + 1
        start = rng.randint(0, len(clip) - self.frames)
        self.order = range(start, start + self.frames)[:: rng.choice([1, -1])]
        height, width = clip.shape[2:]
        zoom = min(zoom or rng.choice([1, rng.uniform(1, 1.4)]), height / size[0], width / size[1])
        rows, columns = int(size[0] * zoom), int(size[1] * zoom)
        top, left = rng.randint(0, height - rows), rng.randint(0, width - columns)
        self._clip, self._size = clip[..., top : top + rows, left : left + columns], size
        self._flips = [axis for axis, chance in ((2, 0.25), (3, 0.5)) if rng.random() < chance]
        gains = [rng.uniform(0.7, 1.2), rng.gauss(1, 0.3), rng.gauss(1, 0.3)]
        if faithful:
            self._flips, gains = [], [1.0] * 3
        self._gains = torch.tensor(gains).view(3, 1, 1)

    def frame(self, index: int) -> Tensor:
        picture = to_picture(self._clip[self.order[index]][None].flip(self._flips))
        return resize(picture, self._size) * self._gains


def _liveliness(clip: Clip) -> float:
    return float(clip[::4, 0, ::16, ::16].float().diff(dim=0).abs().sum() / len(clip))
