"""A gated, missing, damaged or wrong model gets one message that says what to do."""

import shutil
import socket
from fnmatch import fnmatch
from unittest.mock import Mock

import pytest
import torch
import vapoursynth as vs
from helpers import pan
from huggingface_hub import constants, errors
from huggingface_hub.utils import httpx
from safetensors.torch import load_file, save_file

from vs_diffuseslide import Settings, animate, interpolate
from vs_diffuseslide.hub import downloading
from vs_diffuseslide.models.diffusion import checkpoint

UNET = "unet/diffusion_pytorch_model.safetensors"


def refusal(**options):
    with pytest.raises(vs.Error) as refused:
        interpolate(pan(4, 2), 2, **{"model": "svd", **options})
    [line] = str(refused.value).splitlines()
    return line


@pytest.fixture
def copy(checkpoints, tmp_path):
    return shutil.copytree(checkpoints / "svd", tmp_path / "svd")


def test_the_wrong_kind_of_weights(checkpoints, tmp_path):
    assert refusal(weights=checkpoints / "i2vgen").endswith("use model i2vgen")
    assert "no readable model_index.json" in refusal(weights=checkpoints / "svd/vae")
    assert "is a file" in refusal(weights=checkpoints / "svd" / UNET)
    assert "does not exist" in refusal(weights=tmp_path / "absent")
    assert "does not exist" in refusal(weights=str(tmp_path / "absent"))


def test_a_pickle_is_never_loaded(copy):
    torch.save(load_file(copy / UNET), (copy / UNET).with_suffix(".bin"))
    (copy / UNET).unlink()
    assert "no .safetensors file in unet" in refusal(weights=copy)


def test_damaged_weights(copy):
    tensors = {name: tensor.clone() for name, tensor in load_file(copy / UNET).items()}
    del tensors["conv_out.bias"]
    save_file(tensors, copy / UNET)
    assert "unet lacks weights" in refusal(weights=copy)
    (copy / UNET).write_bytes((copy / UNET).read_bytes()[:50_000])
    assert "unet does not load" in refusal(weights=copy)


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (errors.GatedRepoError("403", response=Mock()), "accept its licence at https://"),
        (errors.RepositoryNotFoundError("401", response=Mock()), "check its spelling"),
        (errors.LocalEntryNotFoundError("offline"), "check the connection"),
        (httpx.RemoteProtocolError("peer closed connection"), "run the same command again"),
    ],
)
def test_the_hubs_refusals(monkeypatch, error, remedy):
    monkeypatch.setattr(checkpoint, "snapshot_download", Mock(side_effect=error))
    assert remedy in refusal()


@pytest.mark.parametrize("half", [False, True])
def test_a_download_is_announced_and_takes_only_what_it_needs(monkeypatch, copy, caplog, half):
    cache, told = copy.with_name("cache"), []
    (copy / "svd.safetensors").write_text("the same again, in one file")
    (copy / UNET).with_suffix(".bin").write_text("a pickle")
    if half:
        shutil.copy(copy / UNET, (copy / UNET).with_suffix(".fp16.safetensors"))

    def hub(name, allow_patterns):
        told.append(
            any("4.5 GB" in line and "Community License" in line for line in caplog.messages)
        )
        for path in copy.rglob("*.*"):
            if any(fnmatch(path.relative_to(copy).as_posix(), p) for p in allow_patterns):
                (target := cache / path.relative_to(copy)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, target)
        return cache

    monkeypatch.setattr(checkpoint, "snapshot_download", hub)
    state = torch.get_rng_state()
    interpolate(pan(4, 2), 2, model="svd")
    assert told == [False, True, True] and torch.equal(state, torch.get_rng_state())
    weights = f"diffusion_pytorch_model{'.fp16' * half}.safetensors"
    assert {path.name for path in (cache / "unet").iterdir()} == {"config.json", weights}
    assert not (cache / "svd.safetensors").exists()
    caplog.clear()
    interpolate(pan(4, 2), 2, model="svd")
    assert "downloading" not in caplog.text


def test_mistakes_are_refused_before_anything_is_downloaded(monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoint, "snapshot_download", lambda *_, **__: pytest.fail("fetched"))
    assert "only i2vgen" in refusal(prompt="a kite")
    assert "25 steps" in refusal(settings=Settings(steps=26))
    assert "not mivid" in refusal(model="mivid", settings=Settings(guidance=2))
    (tmp_path / "notes.png").write_text("not a picture")
    for image, options, cause in [
        (pan(4, 1), {"factor": 0}, "above zero"),
        (pan(4, 1), {"model": "mivid"}, "svd, i2vgen"),
        (pan(4, 1, size=(128, 32)), {}, "64 pixels"),
        (tmp_path / "absent.png", {}, "does not exist"),
        (tmp_path / "notes.png", {}, "not a picture"),
    ]:
        with pytest.raises(vs.Error, match=f"^animate: .*{cause}"):
            animate(image, **options)


def test_a_prompt_is_never_cut_short(checkpoints):
    assert "shorten it" in refusal(model="i2vgen", weights=checkpoints / "i2vgen", prompt="a " * 80)


def test_a_timeout_that_means_never_still_connects(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 2**31)
    with socket.create_server(("127.0.0.1", 0)) as server, downloading("a model"):
        timeout = httpx.Timeout(constants.HF_HUB_ETAG_TIMEOUT, read=0.01)
        with pytest.raises(httpx.ReadTimeout):  # It connected, and nothing answers.
            httpx.get(
                "http://{}:{}".format(*server.getsockname()), timeout=timeout, trust_env=False
            )
