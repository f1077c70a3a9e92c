"""Which optional mode a job uses. `Options` has already refused those that do not combine."""

from ...errors import Refusal
from ...timeline import Timeline
from ...timeline.chunks import sampling_factor
from ..loading import Model
from ..pretrained.animation import Animation
from ..pretrained.refiner import LatentRefiner
from ..pretrained.sampler import RunSampler
from ..settings import Options
from ..worker import Worker
from .cel import Cels
from .denoise import MaskedRefiner
from .motion_blur import MotionBlur
from .protocol import Mode
from .published import SegmentRefiner


def choose_mode(
    timeline: Timeline, options: Options, model: Model, worker: Worker, animation: Animation | None
) -> Mode | None:
    """None is the default: one pass of the motion model."""
    factor = sampling_factor(timeline)
    if options.pretrained:
        sampler = RunSampler(model.backbone, options.plan_at(factor), factor, options.seed, worker)
        return LatentRefiner(sampler, timeline, animation.latents if animation else None)
    if model.published:
        if options.shutter or options.duplicates == "cel":
            raise Refusal("shutter and duplicates cel need weights that follow motion")
        return SegmentRefiner(model.published, factor, options, worker)
    if options.shutter:
        return MotionBlur(timeline, options.shutter)
    if options.duplicates == "cel":
        return Cels()
    return MaskedRefiner(options, worker) if options.plan.refines else None
