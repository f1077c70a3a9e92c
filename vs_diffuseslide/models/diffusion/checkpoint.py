"""Finding a backbone's files in a folder or on the Hugging Face hub, and loading its parts."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import errors, snapshot_download
from safetensors import SafetensorError

from ...errors import Refusal
from ...hub import downloading
from .catalogue import BACKBONES, Entry

log = logging.getLogger("vs_diffuseslide")

_INDEX = "model_index.json"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """As the user gave it."""
    folder: Path

    def network(self, kind: Any, part: str, dtype: torch.dtype) -> Any:
        """A diffusers or transformers model. Never from a pickle, and never partly random."""
        half = any((self.folder / part).glob("*.fp16*.safetensors"))
        with self._reading(part):
            network, report = kind.from_pretrained(
                self.folder / part,
                dtype=dtype,
                variant="fp16" if half else None,
                use_safetensors=True,
                output_loading_info=True,
            )
        if report["missing_keys"]:
            raise Refusal(f"{self.name} is damaged: its {part} lacks weights. Download it again")
        return network.eval().requires_grad_(False)

    def helper(self, kind: Any, part: str) -> Any:
        """A part that has no weights, such as a scheduler."""
        if not (self.folder / part).is_dir():
            raise Refusal(f"{self.name} has no {part} folder: download it again")
        with self._reading(part):
            return kind.from_pretrained(self.folder / part)

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            # Building a network draws random numbers. Leave the caller's generator as it was.
            with torch.random.fork_rng(devices=[]):
                yield
        except (OSError, ValueError, SafetensorError) as error:
            reason = str(error).strip().splitlines()[0]
            raise Refusal(
                f"{self.name} is damaged: its {part} does not load ({reason}). Download it again"
            ) from None


def find_checkpoint(model: str, weights: str | os.PathLike[str] | None) -> Checkpoint:
    entry = BACKBONES[model]
    name = entry.hub_id if weights is None else os.fspath(weights)
    folder = Path(name)
    if folder.is_file():
        raise Refusal(f"{name} is a file, and model {model} needs a diffusers folder or a hub id")
    if folder.is_dir():
        _check_kind(folder, name, model)
    elif isinstance(weights, os.PathLike):
        raise Refusal(f"the weights folder {name} does not exist")
    else:
        folder = _download(name, model)
    for part in _lacking(folder, entry):
        raise Refusal(f"{name} has no .safetensors file in {part}, and no other kind is loaded")
    return Checkpoint(name, folder)


def _download(name: str, model: str) -> Path:
    """The index comes first, so that the wrong model costs a few bytes and not gigabytes."""
    entry = BACKBONES[model]
    folder = _fetch(name, [_INDEX])
    _check_kind(folder, name, model)
    if _lacking(folder, entry):
        licence = entry.licence if name == entry.hub_id else "the licence that its page states"
        log.warning(
            "downloading about %g GB from https://huggingface.co/%s, under %s",
            entry.gigabytes,
            name,
            licence,
        )
    _fetch(name, ["*/*.json", "*/*.txt", "*/*.fp16*.safetensors"])
    if lacking := _lacking(folder, entry):
        _fetch(name, [f"{part}/*.safetensors" for part in lacking])
    return folder


def _fetch(name: str, patterns: list[str]) -> Path:
    try:
        with downloading(name):
            return Path(str(snapshot_download(name, allow_patterns=patterns)))
    except errors.HFValidationError:
        raise Refusal(f"the weights folder {name} does not exist") from None
    except errors.GatedRepoError:
        raise Refusal(
            f"{name} is gated: accept its licence at https://huggingface.co/{name}, "
            "then run `hf auth login`"
        ) from None
    except errors.RepositoryNotFoundError:
        raise Refusal(
            f"{name} is neither a folder nor a model on the hub: check its spelling or, "
            "if it is private, run `hf auth login`"
        ) from None
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError):
        raise Refusal(
            f"{name} cannot be downloaded: check the connection to Hugging Face, "
            "or give a folder that holds it as weights"
        ) from None


def _check_kind(folder: Path, name: str, model: str) -> None:
    entry = BACKBONES[model]
    try:
        found = json.loads((folder / _INDEX).read_bytes())["_class_name"]
    except (OSError, ValueError, KeyError):
        raise Refusal(
            f"{name} is not a whole {entry.title} model, because it has no readable {_INDEX}: "
            f"use one laid out like {entry.hub_id}"
        ) from None
    if found != entry.pipeline:
        fitting = [f"model {key}" for key, other in BACKBONES.items() if other.pipeline == found]
        remedy = fitting[0] if fitting else f"weights like {entry.hub_id}"
        raise Refusal(f"{name} holds a {found}, not {entry.title}: use {remedy}")


def _lacking(folder: Path, entry: Entry) -> list[str]:
    return [part for part in entry.networks if not any((folder / part).glob("*.safetensors"))]
