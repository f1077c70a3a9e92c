"""Keyframes that a pretrained model generates from one picture."""

from functools import cached_property

from torch import Tensor

from ...memo import Memo
from ...models.diffusion.backbone import Backbone, Condition
from ...ops.canvas import Canvas
from ...ops.filters import resize, size_of
from ...ops.layout import Samples
from ...runtime.eager import Eager
from ...sampling import Sweep, diffuse_slide, keyed_noise, plan_sweeps
from ..settings import Options
from ..sources import Source
from ..worker import Worker
from .sampler import MOTION_BUCKET, require_finite


def generate(backbone: Backbone, condition: Condition, noise: Tensor, worker: Worker) -> Tensor:
    """The model's own sampling, from unit noise through its whole schedule."""
    sweeps = [Sweep(0, s.sigma, s.after) for s in plan_sweeps(backbone.sigmas, 0, 0)]

    def denoise(x: Tensor, sigma: float, condition: Condition) -> Tensor:
        worker.check(f"generating keyframes: {backbone.sigmas.index(sigma)}/{len(sweeps)}")
        return require_finite(backbone.denoise(x, sigma, condition))

    start, frames = noise * (sweeps[0].sigma ** 2 + 1) ** 0.5, range(len(noise))
    return diffuse_slide(start, denoise, [(frames, condition)], sweeps, seed=0, names=frames)


class Animation:
    """Nothing is generated until it is asked for."""

    def __init__(
        self, backbone: Backbone, picture: Source, options: Options, worker: Worker
    ) -> None:
        """The picture has the size that the model is to work at."""
        self.backbone, self.worker = backbone, worker
        self._picture, self._options = picture, options
        self._canvas = Canvas(picture.layout, picture.size)
        self._block = options.plan.decode_chunk or backbone.placement.decode_chunk
        self._decoded = Memo[int, Tensor](backbone.frames)

    def latents(self) -> Tensor:
        return self._latents

    @cached_property
    def _latents(self) -> Tensor:
        seed, device = self._options.seed, self.worker.device
        planes = self._picture.layout.to_planes(Eager(device).upload(self._picture.planes))
        picture = self._canvas.rgb(planes).clamp(0, 1)
        condition = self.backbone.condition(
            picture,
            lambda shape: keyed_noise(shape, seed, "picture"),
            self.backbone.entry.guidance,
            MOTION_BUCKET,
        )
        height, width = size_of(picture)
        noise = keyed_noise((self.backbone.frames, 4, height // 8, width // 8), seed, "keyframes")
        return generate(self.backbone, condition, noise.to(device), self.worker)

    def keyframe(self, n: int) -> list[Samples]:
        """In the picture's own format."""
        return self.worker.run(lambda: self._keyframe(n))

    def _keyframe(self, n: int) -> list[Samples]:
        block, index = divmod(n, self._block)
        latents = self._latents.split(self._block)[block]
        rgb = self._decoded.get(block, lambda: require_finite(self.backbone.decode(latents)).cpu())
        layout = self._picture.layout
        colours = zip(
            layout.from_rgb(rgb[index][None]).split(1, 1), self._picture.planes, strict=True
        )
        planes = [resize(made, (len(like), len(like[0]))) for made, like in colours]
        return [samples[0].numpy() for samples in layout.to_samples(planes)]
