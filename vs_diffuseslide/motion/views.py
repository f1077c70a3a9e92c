"""Other ways to look at a pair of frames. The networks make different mistakes in each."""

from dataclasses import dataclass, replace

from torch import Tensor

from .estimator import Flow
from .paths import Paths
from .warp import per_axis


@dataclass(frozen=True)
class View:
    """Each method is its own inverse."""

    mirrored: tuple[int, ...] = ()
    """The axes: -1 is left to right, and -2 top to bottom."""
    backwards: bool = False
    matched: float = 1
    """Scales the pixels that the motion search matches."""
    pooled: bool = False
    """Whether it has no search of its own, and takes what those of the other views agree on."""

    def picture(self, x: Tensor) -> Tensor:
        return x.flip(self.mirrored) if self.mirrored else x

    def vectors(self, x: Tensor) -> Tensor:
        across, down = (-1 if axis in self.mirrored else 1 for axis in (-1, -2))
        return self.picture(x) * per_axis(across, down, x) if self.mirrored else x

    def pair(self, x: Tensor, axis: int = 0) -> Tensor:
        """Two keyframes' tensors, in this view's order."""
        return x.flip(axis) if self.backwards else x

    def share(self, t: float) -> float:
        return 1 - t if self.backwards else t

    def flow(self, flow: Flow) -> Flow:
        return Flow(self.vectors(flow.vectors), *map(self.picture, (flow.visible, flow.sure)))

    def paths(self, paths: Paths) -> Paths:
        moves = {name: self.vectors(getattr(paths, name)) for name in ("chord", "bend")}
        rest = {name: self.picture(getattr(paths, name)) for name in ("visible", "sure", "claim")}
        clear = paths.clear if paths.clear is None else self.picture(paths.clear)
        return replace(paths, clear=clear, **{k: self.pair(x) for k, x in (moves | rest).items()})


PLAIN, POOLED = View(), View((-2,), True, pooled=True)
VIEWS = (
    PLAIN,
    View((-1, -2), True, 1.3),
    View((-1,), False, 0.6),
    View((-2,), True, 0.8),
    View((-1,), True, 1.15),
    View((-2,), False, 0.45),
    View((), True, 0.7),
    POOLED,
    View((-1,), pooled=True),
)
