"""Run a command again and again, killing it at a random moment, and print how it ended each time.

Usage: killer.py KILLS ARGUMENT...
It forks once its libraries have loaded, which is most of a run. OpenVINO does not survive a fork.
"""

import os
import random
import signal
import sys
import time

import torch

from vs_diffuseslide.cli import commands  # noqa: F401
from vs_diffuseslide.engine import loading, stage_cache

torch.set_num_threads(1)
loading.fastest_runtime = lambda _: loading.Eager
stage_cache.motion_size = lambda *_: (64, 64)  # As the fixture `coarse` does.


def start(ready):
    if pid := os.fork():
        return pid
    from vs_diffuseslide import cli
    from vs_diffuseslide.jobs.segments import render

    render.SEGMENT_SECONDS, run = 0.03, cli.run
    cli.run = lambda job, **more: (os.write(ready, b"."), run(job, **more))
    os._exit(cli.main(sys.argv[2:]))


rng, (wait, ready) = random.Random(0), os.pipe()
for kill in [True] * int(sys.argv[1]) + [False]:
    pid = start(ready)
    os.read(wait, 1)
    if kill:
        time.sleep(rng.uniform(0, 0.6))
        os.kill(pid, signal.SIGKILL)
    print(status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    if os.path.exists(sys.argv[4]):  # noqa: PTH110
        break
