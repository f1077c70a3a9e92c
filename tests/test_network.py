"""The network's arithmetic, which every weights file of format 2 depends on."""

from pathlib import Path

import numpy as np
import torch
from helpers import terrain
from safetensors.torch import load_file

from vs_diffuseslide.models.mivid.network import Network
from vs_diffuseslide.models.protocol import Neighbours
from vs_diffuseslide.ops.canvas import Picture
from vs_diffuseslide.ops.pairs import leaves, mapped

RECORDED = Path(__file__).with_name("network.safetensors")
"""Every fifth row and column of what the network's first implementation made of this input."""


def seeded():
    network, rng = Network().requires_grad_(False), np.random.RandomState(0)
    for _, x in sorted(network.named_parameters()):
        x.copy_(torch.from_numpy(rng.uniform(-1, 1, x.shape)) / max(x[0].numel(), 25) ** 0.5)
    return network


def frames():
    y, x = np.mgrid[:96, :128].astype(np.float32)
    for n in range(4):
        yuv = torch.tensor(np.stack([terrain(x + 5 * n, y + n * n, c) for c in range(3)]) / 255)
        yield Picture(yuv[None, :1].float(), (yuv[None, 1:, ::2, ::2].float() - 0.5) / 2)


def test_it_agrees_with_recorded_outputs():
    def batch(items, *order):
        return mapped(lambda *x: torch.cat(x), *(items[n] for n in order))

    network, pictures = seeded(), list(frames())
    features = [network.encode(picture) for picture in pictures]
    flows = network.match(batch(features, 0, 1, 1, 2, 2, 3), 3)
    own, outward = (mapped(lambda x, rows=rows: x[rows], flows) for rows in ([2, 3], [1, 4]))
    around = Neighbours(batch(features, 0, 3), outward, torch.ones(2, 1, 1, 1))
    paths = network.pair(batch(pictures, 1, 2), batch(features, 1, 2), own, around)
    made = leaves(network.synthesize(paths, torch.full((1, 1, 1, 1), 1 / 3)))
    for name, recorded in load_file(RECORDED).items():
        assert (made[int(name)][..., ::5, ::5] - recorded).abs().mean() < 0.002 * recorded.std()
