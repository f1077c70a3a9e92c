"""Tensors in a safetensors file that names its format and version, and carries a checksum."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from .durable import keep
from .errors import Refusal


class Stored(NamedTuple):
    tensors: dict[str, Tensor]
    config: Any
    version: int


@dataclass(frozen=True)
class Format:
    kind: str
    version: int
    """The one that is written. Every earlier one is read, and all but the first have a checksum."""

    def read(self, path: Path) -> Stored:
        try:
            with safe_open(path, "pt") as file:
                header = file.metadata() or {}
                if header.get("format") != f"vs-diffuseslide {self.kind}":
                    raise Refusal(
                        f"{path} is another kind of file, not vs-diffuseslide {self.kind}"
                    )
                if header.get("version") not in [str(n + 1) for n in range(self.version)]:
                    raise Refusal(
                        f"{path} has {self.kind} format {header.get('version')}, and this release "
                        f"reads up to format {self.version}: upgrade vs-diffuseslide"
                    )
                # A copy, because on Windows a file cannot be replaced while it is mapped.
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            version, config = int(header["version"]), header["config"]
            if (version > 1 or "sha256" in header) and header["sha256"] != checksum(
                tensors, config
            ):
                raise Refusal(f"{path} is damaged: its contents do not match its checksum")
            return Stored(tensors, json.loads(config), version)
        except FileNotFoundError:
            raise Refusal(f"the {self.kind} file {path} does not exist") from None
        except (SafetensorError, OSError, KeyError, json.JSONDecodeError) as error:
            raise Refusal(f"{path} is damaged or is not a safetensors file ({error})") from None

    def write(self, path: Path, tensors: Mapping[str, Tensor], config: object) -> None:
        """Replace `path` in one step, so that an interruption never leaves half a file."""
        plain, text = (
            {name: x.cpu().contiguous() for name, x in tensors.items()},
            json.dumps(config),
        )
        header = {
            "format": f"vs-diffuseslide {self.kind}",
            "version": str(self.version),
            "config": text,
            "sha256": checksum(plain, text),
        }
        partial = path.with_name(f"{path.name}.partial")
        partial.write_bytes(save(plain, header))
        keep(partial, path)


def checksum(tensors: Mapping[str, Tensor], config: str = "") -> str:
    """Of the configuration, and then of each tensor's name and bytes, in the order of the names."""
    total = sha256(config.encode())
    for name in sorted(tensors):
        total.update(name.encode())
        total.update(tensors[name].detach().reshape(-1).view(torch.uint8).numpy().data)
    return total.hexdigest()
