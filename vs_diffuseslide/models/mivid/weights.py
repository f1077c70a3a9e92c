"""The weights file: a network's tensors, and the configuration that names and builds it."""

from pathlib import Path

import torch

from ...errors import Refusal
from ...stored import Format
from .network import Network
from .paper import Published
from .v1 import NetworkV1

BUNDLED = Path(__file__).with_name("mivid.safetensors")
BUNDLED_V1 = Path(__file__).with_name("v1") / "weights.safetensors"
"""A checkpoint of format 1 holds only the half that it trains. The other half is here."""
WEIGHTS = Format("weights", 3)

type MotionNetwork = Network | NetworkV1
type Weights = MotionNetwork | Published

NETWORKS: dict[str, type[Weights]] = {"mivid-2": Network, "bundled": NetworkV1, "paper": Published}
"""By the name stored in a weights file."""


def name_of(network: Weights) -> str:
    return next(name for name, kind in NETWORKS.items() if isinstance(network, kind))


def load_weights(path: Path = BUNDLED) -> Weights:
    tensors, config, _ = WEIGHTS.read(path)
    try:
        # On the meta device, building a network draws nothing from the caller's random numbers.
        with torch.device("meta"):
            network = NETWORKS[config.pop("network")](**config)
        network.load_state_dict({name: x.float() for name, x in tensors.items()}, assign=True)
    except (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        raise Refusal(f"{path} is damaged: its tensors do not fit its configuration") from None
    # Format 1 has no checksum. Trained values are small, and garbage nearly never is.
    if not all(x.float().abs().max() < 1e4 for x in tensors.values()):
        raise Refusal(f"{path} is damaged: some of its values are huge, or not numbers")
    return network


def load_motion_network(path: Path = BUNDLED) -> MotionNetwork:
    if isinstance(network := load_weights(path), Published):
        raise Refusal(f"{path} was trained with --config paper, and follows no motion")
    return network


def save_weights(network: Weights, path: Path, precision: torch.dtype = torch.float32) -> None:
    config: dict[str, object] = {"network": name_of(network)}
    if isinstance(network, Published):
        config |= {"widths": network.widths, "cues": bool(network.cues)}
    elif isinstance(network, Network):
        config |= {"chance_matches": network.chance_matches}
    tensors = {name: x.to(precision) for name, x in network.state_dict().items()}
    WEIGHTS.write(path, tensors, config)
