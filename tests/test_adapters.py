"""The SVD and I2VGen-XL adapters against diffusers' own pipelines and architectures."""

from dataclasses import replace
from functools import cache

import diffusers
import numpy as np
import pytest
import tiny
import torch
import transformers
from helpers import terrain
from PIL import Image

from vs_diffuseslide.engine.loading import load_backbone
from vs_diffuseslide.engine.settings import Options, Settings
from vs_diffuseslide.engine.worker import Worker
from vs_diffuseslide.evaluation.checkpoint import own_latents, stock_latents
from vs_diffuseslide.models.diffusion import svd
from vs_diffuseslide.models.diffusion.backbone import Backbone, Placement
from vs_diffuseslide.models.diffusion.catalogue import BACKBONES
from vs_diffuseslide.models.diffusion.checkpoint import find_checkpoint
from vs_diffuseslide.models.diffusion.i2vgen import I2vgen

CPU = torch.device("cpu")


def picture(width=64, height=32):
    y, x = np.mgrid[:height, :width]
    return Image.fromarray(np.dstack([terrain(x, y, seed) for seed in range(3)]).astype(np.uint8))


def options_for(checkpoints, model, **more):
    prompt = "a red kite" * (model == "i2vgen")
    return Options(model=model, weights=checkpoints / model, prompt=prompt, device="cpu", **more)


@cache
def stock(options, steps):
    return stock_latents(picture(), options, CPU)


def error(options):
    own = own_latents(picture(), options, Worker(options))
    return (own - stock(options, BACKBONES[options.model].steps)).abs().max()


@pytest.mark.parametrize("model", BACKBONES)
def test_generation_matches_the_stock_pipeline(checkpoints, model):
    largest = error(options_for(checkpoints, model))
    print(f"largest difference {largest:.1e}")
    assert largest < 1e-4


def spoil(part, how):
    def patch(monkeypatch):
        right = Backbone.condition

        def wrong(*arguments):
            condition = right(*arguments)
            return replace(condition, **{part: how(getattr(condition, part))})

        monkeypatch.setattr(Backbone, "condition", wrong)

    return patch


def no_prompt(monkeypatch):
    load = I2vgen.load
    monkeypatch.setattr(I2vgen, "load", lambda files, placement, _: load(files, placement, ""))


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        ("svd", spoil("latent", lambda latent: latent * 0.18215)),
        ("svd", spoil("embedding", torch.zeros_like)),
        ("svd", lambda patch: patch.setattr(svd.Svd, "entry", replace(svd.Svd.entry, fps=8))),
        ("i2vgen", spoil("latent", lambda latent: latent / 0.18215)),
        ("i2vgen", spoil("embedding", torch.zeros_like)),
        ("i2vgen", no_prompt),
    ],
)
def test_wrong_conditioning_does_not_match(checkpoints, short_schedules, monkeypatch, model, fault):
    options = options_for(checkpoints, model, settings=Settings(steps=1))
    assert error(options) < 1e-4
    fault(monkeypatch)
    assert error(options) > 1e-3


@pytest.mark.parametrize("size", [(1024, 576), (576, 1024), (1280, 704)])
def test_clip_is_shown_a_large_picture_as_in_the_stock_pipelines(size):
    from diffusers.pipelines.deprecated.i2vgen_xl import pipeline_i2vgen_xl as i2v
    from diffusers.pipelines.stable_video_diffusion import pipeline_stable_video_diffusion as video

    image = picture(*size)
    pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 255
    squashed = video._resize_with_antialiasing(pixels, (224, 224))
    assert (svd.Svd._for_clip(None, pixels, 224) - squashed).abs().max() < 1e-5
    square = i2v._resize_bilinear(i2v._center_crop_wide(image, (size[0],) * 2), (224, 224))
    ours = I2vgen._for_clip(None, pixels, 224)[0].permute(1, 2, 0) * 255
    assert np.array_equal(ours.round(), square)


@pytest.mark.parametrize(("model", "sigma"), [("svd", 1.2732), ("i2vgen", 0.4852)])
def test_the_papers_start_noise(checkpoints, model, sigma):
    options = options_for(checkpoints, model, preset="paper")
    sigmas = load_backbone(options, CPU).sigmas
    assert sigmas[-options.plan.steps - 1] == pytest.approx(sigma, abs=1e-4)


def full_size(model):
    vae = {
        "block_out_channels": (128, 256, 512, 512),
        "down_block_types": ("DownEncoderBlock2D",) * 4,
        "layers_per_block": 2,
    }
    huge = transformers.CLIPVisionConfig(
        hidden_size=1280,
        intermediate_size=5120,
        num_hidden_layers=32,
        num_attention_heads=16,
        patch_size=14,
        projection_dim=1024,
    )
    placement = Placement(torch.device("meta"), torch.float16)
    with torch.device("meta"):
        sight = transformers.CLIPVisionModelWithProjection(huge)
        if model == "svd":
            unet = diffusers.UNetSpatioTemporalConditionModel(num_frames=14)
            coder = diffusers.AutoencoderKLTemporalDecoder(**vae)
        else:
            unet = diffusers.I2VGenXLUNet()
            coder = diffusers.AutoencoderKL(**vae, up_block_types=("UpDecoderBlock2D",) * 4)
    networks = [network.half().eval() for network in (unet, coder, sight)]
    if model == "svd":
        return svd.Svd(*networks, tiny.euler(), placement)
    backbone = I2vgen(*networks, tiny.ddim(), placement, torch.zeros(2, 77, 1024))
    # It resizes through Pillow, which needs real samples.
    backbone._for_clip = lambda image, side: I2vgen._for_clip(
        None, torch.ones(image.shape), side
    ).to("meta")
    return backbone


@pytest.mark.parametrize(("model", "billions"), [("svd", 1.525), ("i2vgen", 1.420)])
def test_the_full_size_architectures_accept_the_adapters_tensors(model, billions):
    backbone = full_size(model)
    assert backbone.unet.num_parameters() / 1e9 == pytest.approx(billions, abs=0.001)
    height, width = backbone.entry.size
    image = torch.empty(1, 3, height, width, device="meta")
    with torch.inference_mode():
        condition = backbone.condition(image, torch.randn, backbone.entry.guidance, 64)
        x = backbone.encode(image).expand(backbone.frames, -1, -1, -1)
        clean = backbone.denoise(x, backbone.sigmas[-9], condition)
        decoded = backbone.decode(clean[:2])
    assert (clean.shape, clean.dtype) == ((backbone.frames, 4, height // 8, width // 8), x.dtype)
    assert (decoded.shape, decoded.dtype) == ((2, 3, height, width), torch.float32)


@pytest.mark.parametrize("model", BACKBONES)
def test_half_precision_with_offloading_agrees_with_full(checkpoints, model):
    files = find_checkpoint(model, checkpoints / model)
    image = torch.from_numpy(np.array(picture(64, 64))).permute(2, 0, 1)[None] / 255
    results, moves = [], []
    for placement in (
        Placement(CPU),
        Placement(torch.device("cpu:0"), torch.float16, offload=True),
    ):
        loaded = (
            svd.Svd.load(files, placement) if model == "svd" else I2vgen.load(files, placement, "")
        )
        moves.clear()
        for name in ("unet", "vae"):
            getattr(loaded, name).to = lambda device, name=name: moves.append(f"{name} {device}")
        with torch.inference_mode():
            condition = loaded.condition(image, torch.ones, 2, 64)
            x = loaded.encode(image).expand(2, -1, -1, -1)
            results.append(loaded.decode(loaded.denoise(x, loaded.sigmas[-9], condition)))
    assert (results[0] - results[1]).abs().mean() < 0.005
    assert moves == ["vae cpu:0", "vae cpu", "unet cpu:0", "unet cpu", "vae cpu:0"]


@pytest.mark.parametrize(
    ("free", "total", "offload", "chunk"), [(70, 80, False, 7), (9, 24, True, 7), (7, 8, True, 2)]
)
def test_a_gpu_offloads_when_short(monkeypatch, free, total, offload, chunk):
    monkeypatch.setattr(torch.accelerator, "get_memory_info", lambda _: (free * 1e9, total * 1e9))
    gpu = torch.device("cuda")
    assert Placement.on(gpu, BACKBONES["svd"], torch.float16) == Placement(
        gpu, torch.float16, offload, chunk
    )
