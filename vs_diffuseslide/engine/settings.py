"""Presets, and the settings that override them. No torch, so that mistakes are refused at once."""

import os
from dataclasses import dataclass, fields, replace
from math import isfinite

from ..errors import Refusal, require_choice

MODELS = ("mivid",)
PRESETS = ("standard", "fast", "best", "paper")
DRAFTS = ("motion", "linear")
CUTS = ("hold", "off")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Overrides for a preset. Whatever is left at None keeps the preset's value."""

    steps: int | None = None
    """The paper's tau: denoising steps. 0 gives the draft alone."""
    reinjection_steps: int | None = None
    """Delta: on how many of the first steps noise is re-injected."""
    reinjections: int | None = None
    """M: how many times on each of them."""
    window: int | None = None
    """Frames denoised together, keyframes included. 0 means a whole chunk."""
    stride: int | None = None
    """Frames from one window's start to the next."""
    curves: bool | None = None
    """Whether paths curve through four keyframes."""
    finish: bool | None = None
    """Whether still regions are put back exactly."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None:
                continue
            if field.type == bool | None:
                valid, kind = isinstance(value, bool), "True or False"
            elif field.type == int | None:
                valid, kind = type(value) is int and 0 <= value <= 1000, "a whole number to 1000"
            else:
                valid = isinstance(value, int | float) and isfinite(value) and value >= 0
                kind = "a number from 0 up"
            if not valid:
                raise Refusal(f"settings: {field.name} must be {kind}, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A preset with its overrides applied. Fields mean what they do in `Settings`."""

    steps: int
    window: int
    stride: int
    reinjection_steps: int = 0
    reinjections: int = 0
    curves: bool = True
    finish: bool = True
    draft: str = "motion"
    rounds: int = 4
    """Of the motion search."""
    passes: int = 2
    """Of polishing its result."""


_PLANS = {
    ("mivid", "fast"): Plan(steps=0, window=3, stride=1, rounds=3),
    ("mivid", "standard"): Plan(steps=1, window=3, stride=1),
    ("mivid", "best"): Plan(steps=1, window=3, stride=1, rounds=8, passes=3),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Everything that decides how new frames are made. Building one checks it."""

    model: str = "mivid"
    weights: str | os.PathLike[str] | None = None
    preset: str = "standard"
    draft: str | None = None
    cuts: str = "hold"
    device: str | None = None
    seed: int = 0
    settings: Settings | None = None

    def __post_init__(self) -> None:
        require_choice("model", self.model, MODELS)
        require_choice("preset", self.preset, PRESETS)
        require_choice("cuts", self.cuts, CUTS)
        if self.draft is not None:
            require_choice("draft", self.draft, DRAFTS)
        if type(self.seed) is not int:
            raise Refusal(f"seed must be a whole number, not {self.seed!r}")
        if not isinstance(self.weights, str | os.PathLike | None):
            raise Refusal(f"weights must be a path, not {self.weights!r}")
        if not isinstance(self.settings, Settings | None):
            raise Refusal(f"settings must be a vs_diffuseslide.Settings, not {self.settings!r}")
        if (self.model, self.preset) not in _PLANS:
            raise Refusal("preset paper needs the published MiVID network, which is not built in")
        plan = self.plan
        if plan.window and not 0 < plan.stride <= plan.window:
            raise Refusal(
                f"settings: stride must be from 1 to the window's {plan.window}, not {plan.stride}"
            )

    @property
    def plan(self) -> Plan:
        overrides = {**vars(self.settings or Settings()), "draft": self.draft}
        given = {name: value for name, value in overrides.items() if value is not None}
        return replace(_PLANS[self.model, self.preset], **given)
