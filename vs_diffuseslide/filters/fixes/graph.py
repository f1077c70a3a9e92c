"""The graph of a job with fixes.

Each kind of fixed frame has a renderer of its own, and every other frame comes from the job's
unchanged one. So a frame that no fix reaches cannot change.
"""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial

import vapoursynth as vs

from ...engine.loading import Model
from ...engine.modes.cross_fade import CrossFade
from ...engine.modes.protocol import Mode
from ...engine.modes.tracks import Tracks
from ...engine.renderer import Renderer
from ...engine.settings import RUNTIME_SETTINGS, TAKE, Options, Settings
from ...errors import Refusal
from ...fixes.entries import Fixes, GuideFix, Treatment
from ...fixes.timelines import Instant, Steered, moment_at
from ...timeline import Repaired, Timeline
from ..graph import Inputs, build, patched
from .painting import check_picture, only_in_boxes, painted

_NO_TRACKS = ("blend", "cel")
"""Modes that a track does not change."""


class FixedJob:
    """Making one checks the fixes against the job. No weights load until a clip is asked for."""

    def __init__(self, inputs: Inputs, timeline: Timeline, options: Options, fixes: Fixes) -> None:
        if isinstance(timeline, Repaired):
            timeline = timeline.with_damaged(x.frames for x in fixes.regions)
            timeline = timeline.with_damaged(int(x.at) for x in fixes.guides)
        self._inputs, self.timeline, self._options, self._fixes = inputs, timeline, options, fixes
        self._models: dict[tuple[str, str], Model] = {}
        combined = [replace(x, treatment=fixes.treatment(x.frames.start)) for x in fixes.ranges]
        for entry in fixes.ranges + combined:
            try:
                self._treated(entry.treatment)
            except Refusal as refusal:
                raise Refusal(f"{entry.name}: {refusal}") from None
        for guide in fixes.guides:
            self._check(guide)
        if fixes.regions and not isinstance(timeline, Repaired):
            raise Refusal(f"{fixes.regions[0].name}: a region is for repair alone")
        steering = [x.name for x in fixes.guides] + [x.name for x in fixes.tracks]
        if steering and (timeline.untimed or inputs.draft):
            cause = "cannot steer a draft clip" if inputs.draft else 'needs timestamps="durations"'
            raise Refusal(f"{steering[0]} {cause}")
        if fixes.tracks and (options.shutter or not options.one_pass):
            raise Refusal(f"{fixes.tracks[0].name} needs mivid's one pass, with no shutter")

    def _check(self, guide: GuideFix) -> None:
        repair = isinstance(self.timeline, Repaired)
        if not moment_at(self.timeline, guide.at).t or (repair and guide.at % 1):
            where = "a rebuilt frame between good ones" if repair else "between frames, as 41.5 is"
            raise Refusal(f"{guide.name}: at must be {where}")
        check_picture(guide, self._fixes.size)

    def clip(self, renderer: Renderer, model: Model, in_flight: int) -> vs.VideoNode:
        """`renderer` is the job's own, which knows nothing of fixes."""
        timeline, clip, fixes = self.timeline, self._inputs.clip, self._fixes
        self._models[self._options.model, self._options.preset] = model
        make = partial(self._rendered, renderer, in_flight)
        clips = {x: make(self._inputs, timeline, x) for x in fixes.treatments() - {Treatment()}}
        clips[Treatment()] = build(self._inputs, renderer)
        tracked, guided = (Steered.of(timeline, x) for x in (replace(fixes, guides=[]), fixes))
        keyframes = (painted(self._frame(make, x.at), x) for x in fixes.guides)
        guides = dict(zip(guided.guide_indices, keyframes, strict=True))
        inputs = replace(self._inputs, guides=guides, declared=None)
        with_guides = {x: make(inputs, guided, x) for x in clips if guides}
        with_tracks = {x: make(self._inputs, tracked, x) for x in clips if fixes.tracks}

        def chosen(n: int) -> vs.VideoNode:
            index = timeline.moment(n).source_index
            frame = n if isinstance(timeline, Repaired) else timeline.frame(index) or 0
            if (start := guided.moment(n).source_index) in guides or start + 1 in guides:
                return with_guides[fixes.treatment(frame)]
            own = with_tracks if tracked.displacements(index, index + 1) else clips
            return own[fixes.treatment(frame)]

        made = clips[Treatment()].std.FrameEval(chosen)
        if isinstance(timeline, Repaired):
            return only_in_boxes(clip, patched(clip, made, timeline), fixes.regions)
        return made

    def frame(self, place: Fraction, model: Model) -> vs.VideoNode:
        """The frame that a guide at this place is painted on, as a clip."""
        self._models[self._options.model, self._options.preset] = model
        return self._frame(partial(self._rendered, None, 1), place)

    def _frame(
        self, make: Callable[[Inputs, Timeline, Treatment], vs.VideoNode], place: Fraction
    ) -> vs.VideoNode:
        """Ranges and tracks apply to it. Guides do not, or each would depend on the others."""
        instant = Steered.of(Instant.of(self.timeline, place), replace(self._fixes, guides=[]))
        return make(self._inputs, instant, self._fixes.treatment(int(place)))

    def _rendered(
        self,
        beside: Renderer | None,
        in_flight: int,
        inputs: Inputs,
        timeline: Timeline,
        how: Treatment,
    ) -> vs.VideoNode:
        options = self._treated(how)
        # A pretrained model's weights are large, and the same for every preset.
        key = options.model, self._options.preset if options.pretrained else options.preset
        model = self._models.setdefault(key, Model(options, quiet=True))
        mode: Mode | None = CrossFade() if how.mode == "blend" else None
        if isinstance(timeline, Steered) and self._fixes.tracks and how.mode not in _NO_TRACKS:
            mode = Tracks(timeline)
        if how.seed is not None and not (mode or model.published):
            options = _sampling(options)
        inputs = inputs if options.draft == "clip" else replace(inputs, draft=None)
        return build(
            inputs, Renderer(timeline, options, inputs.size, in_flight, model, None, beside, mode)
        )

    def _treated(self, treatment: Treatment) -> Options:
        """The job's options, as a range changes them."""
        options, (mode, preset, seed) = self._options, treatment
        if mode in ("blend", "cel"):
            options = replace(_one_pass(options), shutter=0)
        if mode == "hold":
            options = replace(options, leave=[(0, self.timeline.frames - 1)])
        elif mode:
            usual = "retime" if options.duplicates == "cel" else options.duplicates
            options = replace(options, leave=None, duplicates="cel" if mode == "cel" else usual)
        return replace(
            options,
            preset=options.preset if preset is None else preset,
            seed=options.seed if seed is None else seed,
        )


def _one_pass(options: Options) -> Options:
    """Cross-fades and cels need the motion model's single pass, whatever the job samples with."""
    if options.one_pass:
        return options
    settings = Settings(**{x: getattr(options.settings, x, None) for x in RUNTIME_SETTINGS})
    kept = {x: getattr(options, x) for x in ("cuts", "cut_list", "duplicates", "device")}
    return Options(settings=settings, **kept)


def _sampling(options: Options) -> Options:
    """Options in which the seed matters. Motion blur and cels cannot be sampled."""
    if not options.one_pass or options.shutter or options.duplicates == "cel":
        return options
    return replace(options, settings=replace(options.settings or Settings(), **TAKE))
