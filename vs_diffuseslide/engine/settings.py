"""Presets, and the settings that override them. No torch, so that mistakes are refused at once."""

# ruff: noqa: RUF009 (`_usually` gives a dataclass field)

import os
from dataclasses import dataclass, field, fields, replace
from math import isfinite
from typing import Any, Never, get_args

from ..errors import Refusal, require_choice
from ..models.diffusion.catalogue import BACKBONES
from ..timeline import Frames
from ..timeline.rates import plain

MODELS = ("mivid", *BACKBONES)
PRESETS = ("standard", "fast", "best", "paper")
DRAFTS = ("motion", "linear")
CUTS = ("hold", "blend", "extend", "off")
DUPLICATES = ("keep", "retime", "cel")


def _usually(value: float) -> Any:
    """A field that is None in `Settings`, and has this value in a preset that gives no other."""
    return field(default=None, metadata={"usually": value})


@dataclass(frozen=True, kw_only=True)
class _Tunable[Unset]:
    """What `Settings` may override in a `Preset`. `Unset` is None in one, Never in the other."""

    steps: int | Unset = _usually(1)
    """The paper's tau: denoising steps. 0 gives the draft alone: for mivid, its one pass."""
    reinjection_steps: int | Unset = _usually(0)
    """Delta: on how many of the first steps noise is re-injected."""
    reinjections: int | Unset = _usually(0)
    """M: how many times on each of them."""
    window: int | None = None
    """Frames denoised together, keyframes included. 0 means a whole chunk, and None in a preset
    is the number of frames that the checkpoint generates."""
    stride: int | Unset = _usually(1)
    """Frames from one window's start to the next. svd and i2vgen round it down to whole keyframes,
    of which they move at least one."""
    curves: bool | Unset = _usually(True)
    """Whether paths curve through four source frames."""
    steady_detail: bool | Unset = _usually(True)
    """Whether the finish keeps grain and texture as strong as the source frames'."""
    finish: bool | Unset = _usually(True)
    """Whether still regions are put back exactly. Without it, svd and i2vgen give their frames
    just as they decode them, keyframes included."""
    cut_sensitivity: float | Unset = _usually(1)
    """Above 1 finds more cuts, and below 1 fewer."""
    most_repeats: int | Unset = _usually(4)
    """With duplicates="retime", a frame that is repeated more often than this is a hold."""
    longest_gap: float | None = None
    """At a variable rate, a frame that lasts longer than this many seconds is held."""

    # These choose how the network is run.
    compile: bool | None = None
    """True compiles it for a CUDA card now, and False never uses what has been compiled."""
    float32: bool | Unset = _usually(False)
    """Whether its layers compute in full precision, even where the device is faster in half."""
    plain_torch: bool | Unset = _usually(False)
    """Whether it runs as plain torch, with neither OpenVINO nor CUDA graphs."""

    # The rest are for svd and i2vgen only.
    guidance: float | Unset = _usually(1)
    """The scale of classifier-free guidance. 1 turns it off, which halves the cost."""
    slerp: bool | Unset = _usually(False)
    """Whether the linear draft follows the arc between latents, as in the authors' code."""
    keyframe_pull: float | Unset = _usually(0.0775)
    """The share by which keyframes are drawn back to their own latents at every sweep. The usual
    figure is the authors'."""
    motion_bucket: int | None = None
    """SVD's amount of motion. The default is 128 over the sampling factor."""
    scale: float | Unset = _usually(1)
    """The most that the model works at, as a share of the width and height it was trained at."""
    decode_chunk: int | None = None
    """Frames that the VAE decodes at once."""


@dataclass(frozen=True, kw_only=True)
class Settings(_Tunable[None]):
    """Overrides for a preset. Whatever is left at None keeps the preset's value."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            object.__setattr__(self, entry.name, value := plain(getattr(self, entry.name)))
            if value is None:
                continue
            if bool in get_args(entry.type):
                valid, kind = isinstance(value, bool), "True or False"
            elif int in get_args(entry.type):
                valid, kind = type(value) is int and 0 <= value <= 1000, "a whole number to 1000"
            else:
                valid = isinstance(value, int | float) and isfinite(value) and value >= 0
                kind = "a number from 0 up"
            if not valid:
                raise Refusal(f"settings: {entry.name} must be {kind}, not {value!r}")
        if self.scale is not None and not 0.1 <= self.scale <= 2:
            raise Refusal(f"settings: scale must be from 0.1 to 2, not {self.scale}")
        if (self.most_repeats or 0) > 12:
            raise Refusal(f"settings: most_repeats must be 12 or less, not {self.most_repeats}")
        if (self.keyframe_pull or 0) > 1:
            raise Refusal(f"settings: keyframe_pull must be from 0 to 1, not {self.keyframe_pull}")


TAKE: dict[str, Any] = {"steps": 4, "reinjection_steps": 3, "reinjections": 2}
"""The settings with which mivid samples another take."""
RUNTIME_SETTINGS = ("compile", "float32", "plain_torch")
_LATENT_ONLY = ("guidance", "slerp", "keyframe_pull", "motion_bucket", "scale", "decode_chunk")


@dataclass(frozen=True, kw_only=True)
class Preset(_Tunable[Never]):
    """A preset with its overrides applied."""

    draft: str = "motion"
    shrink: float = 2
    """How many times smaller than the frame, each way, the bundled network's picture is."""
    pixels: tuple[int, int] = (768 * 432, 1024 * 576)
    """The least that it shrinks a frame to, and the most that it works at."""
    zoom: float = 1
    """The most that it enlarges a smaller frame."""
    rounds: int = 3
    """Of refining the flow."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            if getattr(self, entry.name) is None:
                object.__setattr__(self, entry.name, entry.metadata.get("usually"))

    @property
    def refines(self) -> bool:
        """Whether a motion model's frames are anything but its one pass."""
        again = self.steps and self.reinjection_steps and self.reinjections
        return bool(self.steps > 1 or again or self.draft != "motion")

    def pixels_at(self, frame: tuple[int, int]) -> int:
        least, most = self.pixels
        return min(max(round(frame[0] * frame[1] / self.shrink**2), least), most)


def _paper(model: str, steps: int, reinjection_steps: int) -> Preset:
    return Preset(
        steps=steps,
        reinjection_steps=reinjection_steps,
        reinjections=5,
        stride=1,
        draft="linear",
        guidance=BACKBONES[model].guidance,
        keyframe_pull=0,
    )


_PLANS = {
    ("mivid", "fast"): Preset(
        steps=1,
        window=3,
        stride=1,
        shrink=5,
        pixels=(384 * 216, 512 * 288),
        rounds=2,
        steady_detail=False,
    ),
    ("mivid", "standard"): Preset(steps=1, window=3, stride=1),
    ("mivid", "best"): Preset(
        steps=1, window=3, stride=1, pixels=(1152 * 648,) * 2, zoom=1.5, rounds=5
    ),
    ("mivid", "paper"): Preset(steps=0, stride=1),
    ("svd", "fast"): Preset(steps=6, stride=12),
    ("svd", "standard"): Preset(steps=7, reinjection_steps=2, reinjections=2, stride=12),
    ("svd", "best"): Preset(steps=8, reinjection_steps=3, reinjections=2, stride=8, guidance=2),
    ("svd", "paper"): _paper("svd", steps=8, reinjection_steps=3),
    ("i2vgen", "fast"): Preset(steps=8, stride=14),
    ("i2vgen", "standard"): Preset(steps=12, reinjection_steps=2, reinjections=2, stride=14),
    ("i2vgen", "best"): Preset(
        steps=15, reinjection_steps=3, reinjections=2, stride=12, guidance=4
    ),
    ("i2vgen", "paper"): _paper("i2vgen", steps=15, reinjection_steps=4),
}
PUBLISHED_STEPS = {"fast": 4, "standard": 8, "best": 20, "paper": 50}
"""Of DDPM, for weights trained with --config paper."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """Everything that decides how new frames are made. Building one checks it."""

    model: str = "mivid"
    weights: str | os.PathLike[str] | None = None
    preset: str = "standard"
    draft: str | None = None
    """One of DRAFTS, or "clip" if the host hands its own in."""
    cuts: str = "hold"
    cut_list: Frames | None = None
    """The first frames of shots, in place of the detector's."""
    leave: Frames | None = None
    """Source frames that are held and never interpolated from."""
    duplicates: str = "keep"
    shutter: float = 0
    """In degrees."""
    prompt: str = ""
    device: str | None = None
    seed: int = 0
    settings: Settings | None = None

    def __post_init__(self) -> None:
        for name in ("seed", "shutter"):
            object.__setattr__(self, name, plain(getattr(self, name)))
        require_choice("model", self.model, MODELS)
        require_choice("preset", self.preset, PRESETS)
        require_choice("cuts", self.cuts, CUTS)
        require_choice("duplicates", self.duplicates, DUPLICATES)
        if self.draft is not None:
            require_choice("draft", self.draft, (*DRAFTS, "clip"))
        if type(self.seed) is not int:
            raise Refusal(f"seed must be a whole number, not {self.seed!r}")
        if not isinstance(self.weights, str | os.PathLike | None):
            raise Refusal(f"weights must be a path, not {self.weights!r}")
        if not isinstance(self.settings, Settings | None):
            raise Refusal(f"settings must be a vs_diffuseslide.Settings, not {self.settings!r}")
        if (self.model, self.preset, self.weights) == ("mivid", "paper", None):
            raise Refusal("with mivid, preset paper needs weights trained with --config paper")
        if not isinstance(self.prompt, str):
            raise Refusal(f"prompt must be text, not {self.prompt!r}")
        if self.prompt and self.model != "i2vgen":
            raise Refusal(f"model {self.model} reads no prompt: only i2vgen does")
        if (
            isinstance(self.shutter, bool)
            or not isinstance(self.shutter, int | float)
            or not 0 <= self.shutter <= 360
        ):
            raise Refusal(f"shutter must be from 0 to 360 degrees, not {self.shutter!r}")
        for name, used in (("shutter", self.shutter), ("duplicates cel", self.duplicates == "cel")):
            if used and not self.one_pass:
                raise Refusal(f"{name} needs mivid's one pass, with no other model, draft or steps")
        if self.shutter and self.duplicates == "cel":
            raise Refusal("shutter would dissolve the drawings that duplicates cel keeps whole")
        self._check_settings(self.settings or Settings())

    def _check_settings(self, settings: Settings) -> None:
        plan = self.plan
        if settings.stride is not None and not 0 < plan.stride <= (plan.window or plan.stride):
            raise Refusal(f"settings: stride must be from 1 to the window, not {plan.stride}")
        if plan.compile and plan.plain_torch:
            raise Refusal("settings: give compile or plain_torch, not both")
        if not self.pretrained:
            for name in _LATENT_ONLY:
                if getattr(settings, name) is not None:
                    raise Refusal(f"settings: {name} is for models svd and i2vgen, not mivid")
        elif plan.steps > (most := BACKBONES[self.model].steps):
            raise Refusal(f"settings: {self.model} has {most} steps in all, not {plan.steps}")

    @property
    def pretrained(self) -> bool:
        return self.model in BACKBONES

    @property
    def one_pass(self) -> bool:
        """Whether new frames are the motion model's single pass, with no sampler."""
        return not (self.pretrained or self.preset == "paper" or self.plan.refines)

    def plan_at(self, factor: int) -> Preset:
        """The paper gives no stride. Its authors take one keyframe, but two for SVD at 4x."""
        chosen = self.settings and self.settings.stride
        wide = (self.model, self.preset, factor) == ("svd", "paper", 4) and not chosen
        return replace(self.plan, stride=8) if wide else self.plan

    @property
    def plan(self) -> Preset:
        overrides = {**vars(self.settings or Settings()), "draft": self.draft}
        given = {name: value for name, value in overrides.items() if value is not None}
        return replace(_PLANS[self.model, self.preset], **given)
