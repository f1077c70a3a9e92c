"""The carry, through a real VAE on real footage. Downloads 335 MB."""

import numpy as np
import pytest
import torch
import vapoursynth as vs
from diffusers import AutoencoderKL
from helpers import decoded, planes, psnr
from standin import StandIn

from vs_diffuseslide import Settings, interpolate
from vs_diffuseslide.hub import downloading
from vs_diffuseslide.models.diffusion.i2vgen import I2vgen


@pytest.mark.parametrize(
    ("name", "left", "top"), [("davis_breakdance", 360, 200), ("davis_camel", 380, 220)]
)
def test_the_vaes_loss_stays_out_and_the_models_gain_comes_through(
    monkeypatch, footage, name, left, top
):
    clip = decoded(footage / f"eval/{name}.mp4")[8:13:2].std.CropAbs(128, 96, left, top)
    true = clip.resize.Bicubic(format=vs.RGB24, matrix_in=1)
    real = I2vgen.__new__(I2vgen)
    with downloading(vae := "stabilityai/sd-vae-ft-mse"):
        real.vae, real.placement = AutoencoderKL.from_pretrained(vae), StandIn.placement
    real.bring = lambda _: None
    model, known = StandIn(monkeypatch), {}

    def remembered(work):
        def each(batch):
            for x in batch.split(1):
                if (key := x.numpy().tobytes()) not in known:
                    with torch.inference_mode():
                        known[key] = work(x)
            return torch.cat([known[x.numpy().tobytes()] for x in batch.split(1)])

        return each

    model.encode, model.decode = remembered(real.encode), remembered(real.decode)

    def picture(clip, n=1):
        return torch.from_numpy(np.stack(planes(clip, n)))[None] / 255

    def score(made):
        return psnr(made.numpy(), picture(true).numpy(), 1)

    def render(**settings):
        return picture(
            interpolate(true[::2], 2, model="svd", cuts="off", settings=Settings(**settings))
        )

    draft = picture(interpolate(true[::2], 2, cuts="off", settings=Settings(steps=0)))
    assert score(render()) == pytest.approx(score(draft), abs=0.2)

    truth = model.encode(torch.cat([picture(true, n) for n in (0, 1, 2, 2)]))
    model.clean = lambda *_: truth
    possible = score(model.decode(truth[1:2])) - score(model.decode(model.encode(draft)))
    gained = score(render()) - score(draft)
    print(f"draft {score(draft):.2f} dB, gained {gained:.2f} of a possible {possible:.2f}")
    assert possible > 1 and gained >= possible / 2
