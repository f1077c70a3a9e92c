"""The `evaluate` command."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import vapoursynth as vs
from tqdm import tqdm

from ..engine.loading import Model
from ..engine.renderer import Renderer
from ..engine.settings import Options
from ..errors import Refusal, cause_of
from ..filters.graph import Inputs, build
from ..filters.keywords import check_clip
from ..media.destination import writing
from ..media.listing import footage_in
from ..timeline import Timeline
from ..training.files.footage import open_source
from .report import WORST, Exhibit, page
from .results import Case, Results
from .scores import Judge, Scores
from .withheld import Method, Protocol, judged

log = logging.getLogger("vs_diffuseslide")


def evaluate(
    source: Path,
    options: Mapping[str, Options],
    protocols: Sequence[Protocol],
    json: Path | None,
    report: Path | None,
) -> None:
    folder = source.is_dir()
    paths = footage_in(source) if folder else [source]
    methods = {name: _method(each) for name, each in options.items()}
    judge, results = Judge(), Results()
    worst: dict[Case, list[Exhibit]] = {}
    for path in tqdm(paths, unit="clip"):
        name = path.relative_to(source).as_posix() if folder else path.name
        try:
            found = _score(path, name, judge, protocols, methods)
        except Refusal as refusal:
            if not folder:
                raise
            log.warning("Skipped: %s", refusal)
            continue
        for case, (frames, exhibits) in found.items():
            results.scores.setdefault(case, {})[name] = frames
            worst[case] = _lowest(worst.get(case, []) + exhibits)
    if not results.scores:
        raise Refusal(f"{source} has no videos or numbered pictures that can be scored")
    print(results.table())
    if json:
        _write(json, results.to_json())
    if report:
        _write(report, page(f"Withheld frames of {source.resolve().name}", results, worst))


def _method(options: Options) -> Method:
    model = Model(options)
    model.published  # noqa: B018 (wrong weights are refused now, and not blamed on each clip)

    def method(clip: vs.VideoNode, k: int) -> vs.VideoNode:
        even = clip.std.AssumeFPS(fpsnum=24)
        timeline = Timeline.plan(clip.num_frames, even.fps, factor=k)
        return build(Inputs(even), Renderer(timeline, options, model=model))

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
