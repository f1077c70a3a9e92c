"""Everything that decides what a training run learns. No torch, so mistakes are refused at once."""

from dataclasses import dataclass
from math import cos, isfinite, pi

from ..errors import Refusal, require_choice

MASKINGS = ("hybrid", "random", "motion", "curriculum")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    config: str
    steps: int
    rate: float
    """The learning rate at its peak."""
    batch: int
    """For each process."""
    size: tuple[int, int] = (216, 384)
    """The height and width of an example."""
    shrink: float = 1.35
    """The factor by which examples are downscaled for the network, as frames are at inference."""
    perceptual: float = 1
    """Scales the losses that need VGG16."""
    critic: float = 0
    """The weight of the adversarial loss, relative to LPIPS."""
    hd: int = 0
    """How many more examples a batch has, from HD footage at its own scale."""
    masking: str = "hybrid"
    seed: int = 0
    bfloat16: bool = False

    def __post_init__(self) -> None:
        require_choice("masking", self.masking, MASKINGS)
        for name in ("steps", "rate", "batch"):
            if not (isfinite(value := getattr(self, name)) and value > 0):
                raise Refusal(f"--{name} must be above 0, not {value}")
        for name in ("perceptual", "critic", "hd"):
            if not (isfinite(value := getattr(self, name)) and value >= 0):
                raise Refusal(f"--{name} must be 0 or more, not {value}")
        if self.config == "paper" and (self.critic or self.hd):
            raise Refusal("--critic and --hd are not for --config paper")
        if self.critic and not self.perceptual:
            raise Refusal("--critic reads VGG16's features, so it needs --perceptual above 0")

    def rate_at(self, step: int, progress: float) -> float:
        """Cosine annealing for the paper's model. Otherwise warm-up, hold, and linear decay."""
        if self.config == "paper":
            return self.rate * (1 + cos(pi * progress)) / 2
        return self.rate * min((step + 1) / 30, 1, 2.02 - 2 * progress)


RECIPES = {
    "denoiser": Recipe(config="denoiser", steps=4000, rate=3e-4, batch=6),
    "motion": Recipe(config="motion", steps=4000, rate=3e-4, batch=4, perceptual=0),
    "whole": Recipe(config="whole", steps=20_000, rate=4e-4, batch=24, size=(304, 560)),
    "paper": Recipe(config="paper", steps=20_000, rate=1e-4, batch=8, size=(64, 64), seed=42),
}
ADAPTING = Recipe(config="denoiser", steps=450, rate=4e-4, batch=4, perceptual=0.15)
"""`steps` is the limit for each clip: a few dozen frames have no more to teach."""
