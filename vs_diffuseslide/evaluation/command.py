"""The `evaluate` command."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import vapoursynth as vs

from ..engine.loading import Model
from ..engine.renderer import Renderer
from ..engine.settings import Options
from ..errors import Refusal, cause_of, needing
from ..filters.graph import Inputs, build
from ..filters.keywords import check_clip
from ..jobs.learning.dataset import open_source
from ..media.destination import writing
from ..media.read.listing import footage_in
from ..progress import progress_bar
from ..timeline import Timeline
from .playback import PLAYED, Played, play, playback_rows
from .report import WORST, Exhibit, page
from .results import Case, Results, table
from .scores import Judge, Scores, psnr
from .withheld import Method, Protocol, judged

log = logging.getLogger("vs_diffuseslide")


def evaluate(
    source: Path,
    options: Mapping[str, Options],
    protocols: Sequence[Protocol],
    json: Path | None,
    report: Path | None,
    renders: Sequence[Path] = (),
    playback: bool = False,
) -> None:
    """`renders` are other tools' interpolations of the same kept frames, to score as well."""
    if report:
        with needing("train"):
            import matplotlib  # noqa: F401 (now, and not after all the scoring)
    folder = source.is_dir()
    paths = footage_in(source) if folder else [source]
    methods = {name: _method(each) for name, each in options.items()}
    own = dict(methods)
    played: Played = {}
    methods |= {str(path): _rendered(path) for path in renders}
    judge, results = Judge(), Results()
    worst: dict[Case, list[Exhibit]] = {}
    for path in progress_bar(paths, unit="clip"):
        name = path.relative_to(source).as_posix() if folder else path.name
        try:
            found = _score(path, name, judge, protocols, methods)
        except Refusal as refusal:
            if not folder:
                raise
            log.warning("Skipped: %s", refusal)
            continue
        for label, method in own.items() if playback else ():
            part = open_source(path)[protocols[0].frames.start :][:PLAYED]
            played.setdefault(label, {})[name] = play(part, method, protocols[0].frames.start)
        for case, (frames, exhibits) in found.items():
            results.scores.setdefault(case, {})[name] = frames
            worst[case] = _lowest(worst.get(case, []) + exhibits)
    if not results.scores:
        raise Refusal(f"{source} has no videos or numbered pictures that can be scored")
    print(results.table())
    if played:
        print(f"\n{table(playback_rows(played))}")
    if json:
        more = [
            {"test": "playback", "method": label, "clips": {k: v.figures for k, v in clips.items()}}
            for label, clips in played.items()
        ]
        _write(json, results.to_json(more))
    if report:
        _write(report, page(f"Withheld frames of {source.resolve().name}", results, worst, played))


def _method(options: Options) -> Method:
    model = Model(options)
    model.published  # noqa: B018 (wrong weights are refused now, and not blamed on each clip)

    def method(clip: vs.VideoNode, k: int) -> vs.VideoNode:
        inputs = Inputs(clip.std.AssumeFPS(fpsnum=24))
        timeline = Timeline.plan(clip.num_frames, inputs.clip.fps, factor=k)
        return build(inputs, Renderer(timeline, options, inputs.size, model=model))

    return method


def _rendered(path: Path) -> Method:
    render = open_source(path)

    def method(clip: vs.VideoNode, k: int) -> vs.VideoNode:
        needed = (len(clip) - 1) * k + 1
        if (render.width, render.height) != (clip.width, clip.height) or len(render) < needed:
            raise Refusal(
                f"{path} must be {clip.width}x{clip.height}, with {needed} frames or more"
            )
        prediction = render
        if render.format.id != clip.format.id:
            matrix, full = (clip.get_frame(0).props.get(name, 0) for name in ("_Matrix", "_Range"))
            prediction = render.resize.Bicubic(
                format=clip.format.id, matrix_in=1, matrix=1 if matrix == 2 else matrix, range=full
            )
        aligned, early = (psnr(prediction.get_frame(n), clip.get_frame(1)) for n in (k, k - 1))
        if aligned < early:
            raise Refusal(f"{path} is not a {k}x render of one frame in {k}, from --first")
        return prediction

    return method


def _score(
    path: Path,
    name: str,
    judge: Judge,
    protocols: Sequence[Protocol],
    methods: Mapping[str, Method],
) -> dict[Case, tuple[dict[int, Scores], list[Exhibit]]]:
    clip, found = open_source(path), {}
    try:
        check_clip(clip)
        for protocol in protocols:
            for label, method in methods.items():
                frames, exhibits = {}, list[Exhibit]()
                for trial, scores in judged(judge, protocol, clip, method):
                    frames[trial.frame] = scores
                    exhibits = _lowest([*exhibits, Exhibit(scores["psnr"], name, trial)])
                found[Case(protocol.name, label)] = frames, exhibits
    except (vs.Error, Refusal) as error:
        raise Refusal(f"{path}: {cause_of(error)}") from None
    return found


def _lowest(exhibits: list[Exhibit]) -> list[Exhibit]:
    return sorted(exhibits, key=lambda exhibit: exhibit.psnr)[:WORST]


def _write(path: Path, text: str) -> None:
    with writing(path, True) as partial:
        partial.write_text(text, "utf-8", "replace")
