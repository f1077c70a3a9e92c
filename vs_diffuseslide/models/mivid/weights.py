"""The weights file: the networks' tensors, and the configuration that builds them."""

from pathlib import Path

import torch
from torch import nn

from ...errors import Refusal
from ...motion.estimator import MotionEstimator
from ...stored import Format
from .denoiser import Denoiser
from .published import Published

BUNDLED = Path(__file__).with_name("mivid.safetensors")
WEIGHTS = Format("weights", 1)


class Networks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.motion = MotionEstimator()
        self.denoiser = Denoiser()


def load_weights(path: Path = BUNDLED) -> Networks | Published:
    tensors, config = WEIGHTS.read(path)
    try:
        # On the meta device, building a network draws nothing from the caller's random numbers.
        with torch.device("meta"):
            networks = _KINDS[config.pop("network")](**config)
        networks.load_state_dict({name: x.float() for name, x in tensors.items()}, assign=True)
    except (AssertionError, AttributeError, LookupError, RuntimeError, TypeError):
        raise Refusal(f"{path} is damaged: its tensors do not fit its configuration") from None
    if not all(x.isfinite().all() for x in tensors.values()):
        raise Refusal(f"{path} is damaged: some of its values are not numbers")
    return networks


def load_networks(path: Path = BUNDLED) -> Networks:
    if isinstance(networks := load_weights(path), Published):
        raise Refusal(f"{path} was trained with --config paper, and has no motion estimator")
    return networks


def save_weights(networks: Networks | Published, path: Path) -> None:
    config: dict[str, object] = {"network": "bundled"}
    if isinstance(networks, Published):
        config = {"network": "paper", "widths": networks.widths}
    WEIGHTS.write(path, networks.state_dict(), config)


_KINDS: dict[str, type[Networks | Published]] = {"bundled": Networks, "paper": Published}
