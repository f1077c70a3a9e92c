"""The weights file: one safetensors file with the motion estimator and the denoiser."""

import os
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from ...errors import Refusal
from ...motion.estimator import MotionEstimator
from .denoiser import Denoiser

BUNDLED = Path(__file__).with_name("mivid.safetensors")
FORMAT = "vs-diffuseslide weights"
VERSION = 1


class Networks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.motion = MotionEstimator()
        self.denoiser = Denoiser()


def load_weights(path: Path = BUNDLED) -> Networks:
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            if header.get("format") != FORMAT:
                raise Refusal(f"{path} holds another program's weights")
            if header.get("version") != str(VERSION):
                raise Refusal(
                    f"{path} has weights format {header.get('version')}, and this release reads "
                    f"format {VERSION}: upgrade vs-diffuseslide"
                )
            tensors = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118
    except FileNotFoundError:
        raise Refusal(f"the weights file {path} does not exist") from None
    except (SafetensorError, OSError) as error:
        raise Refusal(f"{path} is damaged or is not a safetensors file ({error})") from None
    # On the meta device, building the networks draws nothing from the caller's random numbers.
    with torch.device("meta"):
        networks = Networks()
    expected = {name: tensor.shape for name, tensor in networks.state_dict().items()}
    found = {name: tensor.shape for name, tensor in tensors.items() if tensor.isfinite().all()}
    if found != expected:
        raise Refusal(f"{path} is damaged: its tensors do not fit the model")
    networks.load_state_dict(tensors, assign=True)
    return networks


def save_weights(networks: Networks, path: Path) -> None:
    """Replace `path` in one step, so that an interruption never leaves half a file."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in networks.state_dict().items()}
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    partial.write_bytes(save(tensors, {"format": FORMAT, "version": str(VERSION)}))
    partial.replace(path)
