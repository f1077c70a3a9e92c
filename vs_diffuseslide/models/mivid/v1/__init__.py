"""The network of version 0.3.0 and before, so that weights and checkpoints of format 1 open."""

from typing import Any

import torch
from torch import Tensor, nn

from ....ops.canvas import Picture
from ....ops.filters import halve
from ....ops.pairs import mapped
from ....ops.synthesis import Synthesis
from ...protocol import Flow, Neighbours, Noisy
from .denoiser import SIGMA_MAX, DenoiserV1
from .estimator import MotionEstimator
from .paths import PathsV1, guide, trace_paths


class NetworkV1(nn.Module):
    static, knows_overlays, chance_matches = False, False, 0.09

    def __init__(self) -> None:
        super().__init__()
        self.motion, self.denoiser = MotionEstimator(), DenoiserV1()

    def sigmas(self, steps: int) -> list[float]:
        return [SIGMA_MAX * (1 - step / steps) for step in range(steps)] + [0.0]

    def use(self, precision: torch.dtype) -> None:
        """It stays in float32."""

    def encode(self, pictures: Picture) -> tuple[Tensor, Tensor, Tensor]:
        half = pictures.at_half()
        quarter, eighth = self.motion.encoder(half)
        return half, quarter, eighth

    def match(self, features: tuple[Tensor, Tensor, Tensor], rounds: int) -> Flow:
        return self.motion(*features, rounds)

    def pair(
        self,
        pictures: Picture,
        features: Any,
        flow: Flow,
        neighbours: Neighbours,
    ) -> tuple[Picture, PathsV1]:
        given = halve(features[0]), flow, neighbours.flow, neighbours.gap
        return pictures, _joined([trace_paths(*_pair(given, n)) for n in range(len(flow[0]) // 2)])

    def synthesize(
        self, paths: tuple[Picture, PathsV1], t: Tensor, noisy: Noisy | None = None
    ) -> Synthesis:
        frames = []
        for n, time in enumerate(t.flatten().tolist()):
            (pictures, own), state = _pair(paths, n), mapped(lambda x, n=n: x[n, None], noisy)
            frames.append(self.denoiser(pictures, guide(own, time), time, state))
        return _joined(frames)


def _pair[Tree](batch: Tree, n: int) -> Tree:
    return mapped(lambda x: x[2 * n : 2 * n + 2], batch)


def _joined[Tree](trees: list[Tree]) -> Tree:
    return mapped(lambda *each: torch.cat(each), *trees)
