"""Measure this product beside its peers, in one run. docs/benchmarks.md explains the figures.

Needs the `benchmark` extra and the ffmpeg program. RIFE also needs its weights: see --rife.
"""

import argparse
import logging
from pathlib import Path
from random import Random
from statistics import correlation, fmean
from typing import Any

import numpy as np
import peers
import timings
import vapoursynth as vs
from peers import RIFE
from tables import header, row
from titles import titles

from vs_diffuseslide import Settings, find_cuts, interpolate
from vs_diffuseslide.engine.settings import PRESETS, TAKE
from vs_diffuseslide.evaluation.playback import play
from vs_diffuseslide.evaluation.results import Case, Results, shown
from vs_diffuseslide.evaluation.scores import METRICS, Judge
from vs_diffuseslide.evaluation.withheld import Method, Protocol, judged, mean
from vs_diffuseslide.filters.arrays import clip_of
from vs_diffuseslide.media.read.source import open_video

type Clips = dict[str, vs.VideoNode]


def ours(**options: Any) -> Method:
    return lambda clip, k: interpolate(clip, k, device="cpu", **options)


METHODS: dict[str, Method] = {
    "blend": peers.blend,
    "minterpolate": peers.minterpolate,
    "MVTools": peers.mvtools,
    "fast": ours(preset="fast"),
    "standard": ours(),
    "best": ours(preset="best"),
    "straight paths": ours(settings=Settings(curves=False, steady_detail=False)),
    "no restorer": ours(settings=Settings(steady_detail=False)),
    "no finish": ours(settings=Settings(finish=False)),
    "take": ours(settings=Settings(**TAKE)),
}


def quality(clips: Clips, methods: dict[str, Method], factors: list[int]) -> Results:
    judge, results = Judge(), Results()
    trusted: dict[int, list[tuple[float, float]]] = {k: [] for k in factors}
    columns = [(metric, k) for metric in METRICS for k in factors]
    header("Method", *(f"{METRICS[metric]} {k}x" for metric, k in columns))
    for name, method in methods.items():
        for k in factors:
            each = results.scores[Case(f"{k}x", name)] = {label: {} for label in clips}
            for label, clip in clips.items():
                protocol = Protocol(k, range(13), large=True) if clip.height > 720 else Protocol(k)
                for trial, scores in judged(judge, protocol, clip, method):
                    each[label][trial.frame] = scores
                    if name == "standard":
                        told: Any = trial.prediction.props["DiffuseSlideConfidence"]
                        trusted[k].append((told, scores["psnr"]))
        row(name, *(shown(m, results.overall(Case(f"{k}x", name))[m]) for m, k in columns))
    cases = [Case(f"{k}x", name) for k in factors for name in methods if name in (RIFE, "standard")]
    if cases:
        header("PSNR by clip", *(f"{case.method} {case.protocol}" for case in cases))
    for label in clips if cases else ():
        row(label, *(f"{mean(results.scores[c][label].values())['psnr']:.2f}" for c in cases))
    for k in filter(trusted.get, factors):
        rank = correlation(*zip(*trusted[k], strict=True), method="ranked")
        print(f"\nRank correlation of confidence with PSNR at {k}x: {rank:.2f}")
    return results


def playback(clips: Clips, methods: dict[str, Method]) -> None:
    """On the clips as they are, and with grain that is new in every frame."""

    def grainy(clip: vs.VideoNode) -> vs.VideoNode:
        def luma(n: int) -> list[Any]:
            grain = np.random.default_rng(n).normal(0, 5, (clip.height, clip.width))
            return [np.clip(np.asarray(clip.get_frame(n)[0]) + grain, 0, 255).round()]

        return clip_of(clip, luma)

    header("Method", "Footage", "Clips within 8%", "Least detail", "Most", "Smoothness", "Roughest")
    for name, method in methods.items():
        for kind, change in (("clean", lambda clip: clip), ("grainy", grainy)):
            found = [play(change(clip[10:14]), method) for clip in clips.values()]
            details = [share for each in found for share in each.detail]
            smooth = fmean(x.smoothness for x in found), fmean(x.roughest for x in found)
            steady = sum(all(abs(share - 1) <= 0.08 for share in each.detail) for each in found)
            row(name, kind, steady, *(f"{x:.2f}" for x in (min(details), max(details), *smooth)))


def plot(results: Results, seconds: dict[str, float], k: int, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((9, 3.4), layout="constrained")
    panels = figure.subplots(1, 2)
    for axes, metric in zip(panels, ("psnr", "lpips"), strict=True):
        for name, time in seconds.items():
            point = 1 / time, results.overall(Case(f"{k}x", name))[metric]
            axes.plot(*point, "o", color="C0" if name in PRESETS else "grey")
            axes.annotate(name, point, (0, 6), textcoords="offset points", ha="center")
        axes.set_xscale("log", base=2)
        axes.set(xlabel="New 720p frames a second", ylabel=f"{METRICS[metric]} at {k}x")
        axes.margins(0.2)
        axes.xaxis.set_major_formatter("{x:g}")
    panels[1].invert_yaxis()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def cuts(folder: Path, splices: int = 240) -> None:
    """Splices of random clips, three frames either side, and then every pair within the clips."""
    clips = [open_video(path).clip for path in sorted(folder.glob("*.mp4"))]
    clips = [clip.resize.Bicubic(480, 272, vs.YUV420P8).std.AssumeFPS(fpsnum=24) for clip in clips]
    rng, found = Random(1), 0
    for _ in range(splices):
        first, second = (c[rng.randrange(len(c) - 2) :][:3] for c in rng.sample(clips, 2))
        found += interpolate(first + second, 1).get_frame(3).props["_SceneChangePrev"]
    false = sum(len(find_cuts(clip)) for clip in clips)
    header("Splices", "Found", "Frames inside shots", "False cuts")
    row(splices, found, sum(len(clip) - 1 for clip in clips), false)


def main() -> None:
    sections = ["speed", "sizes", "overhead", "command", "quality", "scaling"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="8-bit 4:2:0 .mp4 clips, each a single shot")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--rife", type=Path, help="RIFE 4.25's weights, to measure it too")
    parser.add_argument(
        "--sections",
        nargs="+",
        choices=[*sections, "cuts", "playback", "titles", "features", "editing"],
        default=sections,
    )
    parser.add_argument("--factors", nargs="+", type=int, default=[2, 4])
    parser.add_argument(
        "--heights", nargs="+", type=int, default=[720, 480, 1080, 2160], help="for speed"
    )
    parser.add_argument("--plot", type=Path, help="an .svg file: quality against speed")
    args = parser.parse_args()
    logging.getLogger("vs_diffuseslide").setLevel(logging.ERROR)
    clips = {path.stem: open_video(path).clip for path in sorted(args.folder.glob("*.mp4"))}
    if not clips:
        parser.error(f"{args.folder} has no .mp4 files")
    if args.plot and not {"speed", "quality"} <= set(args.sections):
        parser.error("--plot needs the sections speed and quality")
    methods: dict[str, Method] = {RIFE: peers.Rife(args.rife)} if args.rife else {}
    methods |= {name: METHODS[name] for name in args.methods}
    largest = max(clips, key=lambda label: clips[label].width * clips[label].height)
    source = args.folder / f"{largest}.mp4"

    def only(*names: str) -> dict[str, Method]:
        return {name: methods[name] for name in names if name in methods}

    if "speed" in args.sections:
        sized = {f"{height}p": timings.at_height(clips[largest], height) for height in args.heights}
        seconds = timings.speed(sized, methods, args.factors)
    if "sizes" in args.sections:
        timings.sizes(clips[largest], only("fast", "standard"))
    if "overhead" in args.sections:
        timings.overhead(clips[largest])
        timings.first_frame(source)
    if "command" in args.sections:
        timings.command(source)
    if "quality" in args.sections:
        results = quality(clips, methods, args.factors)
        if args.plot:
            plot(results, seconds, args.factors[0], args.plot)
    if "scaling" in args.sections:
        timings.scaling(source)
    if "playback" in args.sections:
        playback(clips, methods)
    if "titles" in args.sections:
        titles(clips, methods)
    if "features" in args.sections:
        timings.features(source)
    if "editing" in args.sections:
        timings.editing(source)
    if "cuts" in args.sections:
        cuts(args.folder)


if __name__ == "__main__":
    main()
