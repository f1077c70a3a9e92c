"""The `adapt` command."""

import logging
import time
from pathlib import Path

import torch
import vapoursynth as vs
from tqdm import tqdm

from ..engine.borders import find_insets
from ..engine.devices import choose_device
from ..errors import Refusal, cause_of
from ..layout import Layout
from ..media.footage import LEAST_SIDE, TAKE, as_yuv, find_takes, frames_of, open_source
from ..media.listing import footage_in
from ..models.mivid.weights import BUNDLED, load_networks, save_weights
from ..training.adaptation import adapt
from ..training.footage import Clip
from ..training.recipe import Recipe

log = logging.getLogger("vs_diffuseslide")

_STRETCHES = 8


def adapt_to(
    source: Path, out: Path, start: Path | None, seconds: float, recipe: Recipe, device: str | None
) -> None:
    torch.set_flush_denormal(True)
    if source.is_dir():
        if len(found := footage_in(source)) != 1:
            raise Refusal(f"{source} holds {len(found)} clips: adapt takes one, and train many")
        [source] = found
    networks = load_networks(start or BUNDLED).to(choose_device(device))
    try:
        clip = open_source(source)
        deadline = time.monotonic() + seconds
        clips = _stretches(clip, device)
    except vs.Error as error:
        raise Refusal(f"{source}: {cause_of(error)}") from None
    with tqdm(total=100, bar_format="{l_bar}{bar}| {remaining} left") as bar:
        done = adapt(networks, clips, recipe, deadline, lambda t: bar.update(int(100 * t) - bar.n))
    before, after = done.before, done.after
    log.warning(
        f"After {done.steps} steps, the {done.frames} frames held out went from {before.psnr:.2f} "
        f"to {after.psnr:.2f} dB ({after.psnr - before.psnr:+.2f})"
        + f", and their LPIPS from {before.lpips:.4f} to {after.lpips:.4f}"
        * bool(before.lpips)
    )
    if done.improved:
        save_weights(done.networks, out)
    log.warning("Wrote %s" if done.improved else "That is no clear gain: %s was not written", out)


def _stretches(clip: vs.VideoNode, device: str | None) -> list[Clip]:
    """The whole of a short clip, and evenly spread parts of a long one."""
    parts = [clip]
    if len(clip) > TAKE * _STRETCHES:
        starts = (
            (2 * n + 1) * len(clip) // (2 * _STRETCHES) - TAKE // 2 for n in range(_STRETCHES)
        )
        parts = [clip[start : start + TAKE] for start in starts]
    takes = (frames_of(as_yuv(part), take) for part in parts for take in find_takes(part, device))
    return [_without_borders(take) for take in takes]


def _without_borders(clip: Clip) -> Clip:
    """The filter never shows them to the denoiser."""
    first, second = (list(clip[n].numpy()) for n in (0, -1))
    left, right, top, bottom = find_insets(first, second, Layout("yuv", 8, limited=True))
    inner = clip[..., top : clip.shape[2] - bottom, left : clip.shape[3] - right]
    return inner if min(inner.shape[2:]) >= LEAST_SIDE else clip
