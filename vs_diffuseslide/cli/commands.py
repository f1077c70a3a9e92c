"""What each command does with its arguments."""

import logging
import sys
from argparse import Namespace
from pathlib import Path

import vapoursynth as vs
from tqdm import tqdm

from ..engine.devices import choose_device
from ..engine.renderer import Renderer
from ..engine.settings import Options, Settings
from ..errors import Refusal
from ..evaluation.checkpoint import check_checkpoint
from ..filters import timelines
from ..filters.animation import fit_picture, plan_animation
from ..filters.graph import Inputs, build
from ..filters.keywords import check_clip, inputs_of
from ..media.destination import writing
from ..media.source import open_video
from ..timeline import Timeline
from .render import AHEAD, frames_of, render
from .summary import timecode


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=sys.stderr)


def run(args: Namespace, options: Options) -> None:
    logging.getLogger("vs_diffuseslide").handlers = [_AboveTheBar()]
    vs.core.max_cache_size = 512
    choose_device(options.device)
    try:
        {"animate": _animate, "cuts": _cuts, "check": _check}.get(args.command, _convert)(
            args, options
        )
    except vs.Error as error:
        raise Refusal(f"{args.source}: {str(error).strip().splitlines()[-1]}") from None


def _convert(args: Namespace, options: Options) -> None:
    video = open_video(args.source)
    clip, times = video.clip, video.timestamps
    check_clip(clip)
    if args.command == "retime":
        timeline = timelines.for_speed(clip, args.speed, args.fps, times)
    elif args.command == "repair":
        timeline = timelines.for_repair(clip, args.frames, times)
    else:
        timeline = timelines.for_rate(clip, args.factor, args.fps, times, args.loop)
    draft = open_video(Path(args.draft)).clip if options.draft == "clip" else None
    protect = args.protect and open_video(args.protect).clip
    inputs = inputs_of(clip, timeline, {"draft": draft, "protect": protect})
    render(args, video, timeline, lambda: (inputs, Renderer(timeline, options, AHEAD)))


def _animate(args: Namespace, options: Options) -> None:
    still = fit_picture(args.source, options)
    if args.codec not in ("ffv1", "prores"):  # Few players open H.264 with full-size chroma.
        still = still.resize.Bicubic(format=vs.YUV420P8, matrix=1, range=0)
    inputs, renderer = plan_animation(still, args.factor, args.fps, args.loop, options, AHEAD)
    render(args, still, renderer.timeline, lambda: (inputs, renderer))


def _cuts(args: Namespace, options: Options) -> None:
    options = Options(device=options.device, settings=Settings(cut_sensitivity=args.sensitivity))
    video = open_video(args.source)
    check_clip(video.clip)
    with writing(args.destination, args.overwrite) as partial:
        renderer = Renderer(Timeline.plan(video.clip.num_frames, None, factor=1), options, AHEAD)
        with frames_of(build(Inputs(video.clip), renderer), renderer.runner) as frames:
            cuts = [n for n, frame in enumerate(frames) if n and frame.props["_SceneChangePrev"]]
        lines = [f"{n}  # {timecode(video.timestamps[n])}\n" for n in cuts]
        partial.write_text(
            "".join(["# The first frame of each new shot, counted from 0.\n", *lines])
        )
    print(f"Wrote {args.destination}: {len(cuts)} cut{'s' * (len(cuts) != 1)}", file=sys.stderr)


def _check(args: Namespace, options: Options) -> None:
    clip = open_video(args.source).clip
    if clip.num_frames < 3 or clip.format.sample_type != vs.INTEGER:
        raise Refusal(f"{args.source} must have at least 3 frames, of 8 to 16 bits")
    for finding in check_checkpoint(clip, options):
        print(finding.text, flush=True)
        if not finding.good:
            raise Refusal("the adapter does not match diffusers on this checkpoint")
