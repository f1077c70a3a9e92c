"""Tensors in a safetensors file that names its format and version."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from .durable import keep
from .errors import Refusal


@dataclass(frozen=True)
class Format:
    kind: str
    version: int

    def read(self, path: Path) -> tuple[dict[str, Tensor], Any]:
        """The tensors, and the configuration that was written with them."""
        try:
            with safe_open(path, "pt") as file:
                header = file.metadata() or {}
                if header.get("format") != f"vs-diffuseslide {self.kind}":
                    raise Refusal(
                        f"{path} is another kind of file, not vs-diffuseslide {self.kind}"
                    )
                if header.get("version") != str(self.version):
                    raise Refusal(
                        f"{path} has {self.kind} format {header.get('version')}, and this release "
                        f"reads format {self.version}: upgrade vs-diffuseslide"
                    )
                # A copy, because on Windows a file cannot be replaced while it is mapped.
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return tensors, json.loads(header["config"])
        except FileNotFoundError:
            raise Refusal(f"the {self.kind} file {path} does not exist") from None
        except (SafetensorError, OSError, KeyError, json.JSONDecodeError) as error:
            raise Refusal(f"{path} is damaged or is not a safetensors file ({error})") from None

    def write(self, path: Path, tensors: Mapping[str, Tensor], config: object) -> None:
        """Replace `path` in one step, so that an interruption never leaves half a file."""
        header = {
            "format": f"vs-diffuseslide {self.kind}",
            "version": str(self.version),
            "config": json.dumps(config),
        }
        partial = path.with_name(f"{path.name}.partial")
        partial.write_bytes(
            save({name: x.cpu().contiguous() for name, x in tensors.items()}, header)
        )
        keep(partial, path)
