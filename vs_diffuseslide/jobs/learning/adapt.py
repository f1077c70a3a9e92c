"""The `adapt` command."""

import logging
import time
from pathlib import Path

import torch
import vapoursynth as vs

from ...errors import Refusal, cause_of
from ...media.read.listing import footage_in
from ...models.mivid.weights import BUNDLED, load_motion_network, save_weights
from ...progress import progress_bar
from ...runtime.devices import choose_device
from ...training.adaptation import adapt
from ...training.data.clips import LONGEST, Clip
from ...training.recipe import Recipe
from .dataset import as_yuv, find_excerpts, frames_of, open_source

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
    network = load_motion_network(start or BUNDLED).to(choose_device(device))
    try:
        clip = open_source(source)
        deadline = time.monotonic() + seconds
        clips = _stretches(clip, device)
    except vs.Error as error:
        raise Refusal(f"{source}: {cause_of(error)}") from None
    with progress_bar(total=100, bar_format="{l_bar}{bar}| {remaining} left") as bar:
        done = adapt(network, clips, recipe, deadline, lambda t: bar.update(int(100 * t) - bar.n))
    before, after = done.before, done.after
    log.warning(
        f"After {done.steps} steps, the {done.frames} frames held out went from {before.psnr:.2f} "
        f"to {after.psnr:.2f} dB ({after.psnr - before.psnr:+.2f})"
        + f", and their LPIPS from {before.lpips:.4f} to {after.lpips:.4f}"
        * bool(before.lpips)
    )
    if done.improved:
        save_weights(done.network, out)
    log.warning("Wrote %s" if done.improved else "That is no clear gain: %s was not written", out)


def _stretches(clip: vs.VideoNode, device: str | None) -> list[Clip]:
    """The whole of a short clip, and evenly spread parts of a long one."""
    parts = [clip]
    if len(clip) > LONGEST * _STRETCHES:
        starts = (
            (2 * n + 1) * len(clip) // (2 * _STRETCHES) - LONGEST // 2 for n in range(_STRETCHES)
        )
        parts = [clip[start : start + LONGEST] for start in starts]
    return [frames_of(as_yuv(part), own) for part in parts for own in find_excerpts(part, device)]
