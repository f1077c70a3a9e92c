"""Checking a pretrained model end to end: against diffusers, and on withheld frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import numpy as np
import torch
import vapoursynth as vs
from PIL import Image
from torch import Tensor

from ..engine.loading import load_backbone
from ..engine.pretrained.animation import generate
from ..engine.pretrained.sampler import MOTION_BUCKET
from ..engine.renderer import Renderer
from ..engine.settings import Options, Settings
from ..engine.worker import Worker
from ..filters.animation import fit_picture
from ..filters.graph import Inputs, build
from ..models.diffusion.backbone import Placement
from ..models.diffusion.catalogue import BACKBONES
from ..models.diffusion.checkpoint import find_checkpoint
from ..runtime.devices import precision_on
from ..sampling import keyed_noise
from ..timeline import Timeline
from .scores import psnr

_SEED = 0
_FRAMES = 13


@dataclass(frozen=True)
class Verdict:
    text: str
    good: bool = True


def check_checkpoint(clip: vs.VideoNode, options: Options) -> Iterator[Verdict]:
    """`clip` is real footage of one shot, 8 to 16 bits."""
    still = fit_picture(clip.resize.Bicubic(format=vs.RGB24, matrix_in=1), options).get_frame(0)
    picture = Image.fromarray(np.dstack([np.asarray(still[plane]) for plane in range(3)]))
    worker = Worker(options)
    own = own_latents(picture, options, worker)
    stock = stock_latents(picture, options, worker.device)
    error = float((own - stock).square().mean().sqrt() / stock.std())
    # Rounding in half precision grows over the steps. Wrong conditioning gives 0.1 and more.
    most = 1e-3 if worker.device.type == "cpu" else 0.05
    yield Verdict(f"latents differ from diffusers' by {error:.1e} (limit {most:g})", error <= most)

    target = clip[: (min(_FRAMES, clip.num_frames) - 1) // 2 * 2 + 1]
    draft = Options(device=options.device, draft=options.plan.draft, settings=Settings(steps=0))
    inputs, withheld = Inputs(target[::2]), range(1, target.num_frames, 2)
    timeline = Timeline.plan(inputs.clip.num_frames, None, factor=2)
    for name, tried in (("the draft", draft), (f"{options.model}, {options.preset}", options)):
        prediction = build(inputs, Renderer(timeline, replace(tried, cuts="off"), inputs.size))
        score = fmean(psnr(prediction.get_frame(n), target.get_frame(n)) for n in withheld)
        yield Verdict(f"{name}: {score:.2f} dB on {len(withheld)} withheld frames")


def own_latents(picture: Image.Image, options: Options, worker: Worker) -> Tensor:
    """The keyframes that the adapter generates, given the noise that `stock_latents` uses."""
    backbone, device = load_backbone(options, worker.device), worker.device
    pixels = torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None].to(device) / 255

    def noise(shape: Sequence[int]) -> Tensor:
        torch.manual_seed(_SEED)
        return torch.randn(shape, device=device)

    def work() -> Tensor:
        condition = backbone.condition(pixels, noise, backbone.entry.guidance, MOTION_BUCKET)
        return generate(backbone, condition, _start(backbone.frames, picture).to(device), worker)

    return worker.run(work).cpu()


def stock_latents(picture: Image.Image, options: Options, device: torch.device) -> Tensor:
    """The keyframes that diffusers' own pipeline generates."""
    import diffusers

    entry, folder = BACKBONES[options.model], find_checkpoint(options.model, options.weights).folder
    placement = Placement.on(device, entry, precision_on(device, options.plan.float32))
    pipeline = getattr(diffusers, entry.pipeline).from_pretrained(
        folder,
        dtype=placement.dtype,
        variant="fp16" if any(folder.glob("*/*.fp16*.safetensors")) else None,
        use_safetensors=True,
    )
    if placement.offload:
        pipeline.enable_model_cpu_offload(device=device)
    else:
        pipeline.to(device)
    call = partial(
        pipeline,
        image=picture,
        height=picture.height,
        width=picture.width,
        num_inference_steps=entry.steps,
        output_type="latent",
    )
    torch.manual_seed(_SEED)
    if options.model == "svd":
        noise = _start(pipeline.unet.config.num_frames, picture)[None].to(placement.dtype)
        return call(latents=noise, motion_bucket_id=MOTION_BUCKET).frames[0].float().cpu()
    # This pipeline is deprecated, and looks for an attribute that transformers has dropped.
    object.__setattr__(pipeline.text_encoder, "text_model", pipeline.text_encoder)
    noise = _start(16, picture).transpose(0, 1)[None].to(placement.dtype)
    return call(latents=noise, prompt=options.prompt).frames[0].transpose(0, 1).float().cpu()


def _start(frames: int, picture: Image.Image) -> Tensor:
    return keyed_noise((frames, 4, picture.height // 8, picture.width // 8), _SEED)
