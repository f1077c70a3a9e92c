"""The `train` command. Its folder, beside the weights, has the checkpoint, curves and pictures."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from PIL import Image

from ...errors import Refusal
from ...models.mivid.paper import Published
from ...models.mivid.weights import BUNDLED, BUNDLED_V1, Weights, load_weights, save_weights
from ...plots import Line, chart
from ...progress import progress_bar
from ...training.data.clips import Clip
from ...training.processes import Processes, joined
from ...training.recipe import Recipe
from ...training.run import CHECKPOINT, Run, untrained
from ...training.validation import Sample, mean_psnr, middle_of, rebuild
from .catalogue import catalogue, digest, divide
from .dataset import Clips, HdClips

log = logging.getLogger("vs_diffuseslide")

CHECKPOINT_SECONDS = 30.0
_BUNDLED_IDENTITY = (
    "3a4ef2d215680a621f700c87a7bbf48f3f84e17159681856fb90e49bd73549c5"
    "3cb26a0481189ae8a08c2ff1c41b7234c54ff5ef457deb60bbe5693cef646d06"
)
"""What checkpoints call the bundled weights. It stays when they improve, so that runs resume."""


@dataclass(frozen=True)
class Training:
    footage: Path
    out: Path
    recipe: Recipe
    start: Path | None = None
    """Weights to go on from. The default is the bundled ones, or for the paper's model none."""
    from_scratch: bool = False
    validation: Sequence[str] = ()
    device: str | None = None
    restart: bool = False

    @property
    def folder(self) -> Path:
        return self.out.with_name(f"{self.out.name}.training")


def train(job: Training) -> None:
    torch.set_flush_denormal(True)
    with joined(job.device) as processes, ExitStack() as held:
        index, checkpoint = job.folder / "index", job.folder / "checkpoint.safetensors"
        network = _starting_point(job, checkpoint)
        index.mkdir(parents=True, exist_ok=True)
        if processes.leads:
            try:
                held.enter_context(FileLock(job.folder / "lock", timeout=0))
            except Timeout:
                raise Refusal(f"another run is writing {job.out}") from None
            if job.restart:
                checkpoint.unlink(missing_ok=True)
        excerpts = catalogue(job.footage, index, processes)
        learnt, checked = divide(excerpts, job.footage, job.validation)
        inputs: dict[str, object] = {
            "footage": digest([(str(t.source.relative_to(job.footage)), t.frames) for t in learnt]),
            "starting weights": _identity(job, network),
        }
        hd_clips = HdClips(learnt) if job.recipe.hd else ()
        run = Run(network.to(processes.device), Clips(learnt), job.recipe, hd_clips=hd_clips)
        if checkpoint.exists():
            run.resume(checkpoint, inputs)
        checks = [middle_of(clip) for clip in Clips(checked)] if processes.leads else []
        if processes.leads:
            names = sorted({str(each.source.relative_to(job.footage)) for each in checked})
            log.warning("Training on %d excerpts. Validating on %s", len(learnt), ", ".join(names))
        _go_on(job, run, checks, checkpoint, inputs, processes)
        if processes.leads:
            save_weights(run.result(), job.out)
            checkpoint.unlink()
            first, last = (run.scores[i]["psnr"] for i in (0, -1))
            log.warning("Wrote %s. Validation went from %.2f to %.2f dB", job.out, first, last)


def _start(job: Training) -> Path | None:
    return job.start or (None if job.from_scratch or job.recipe.config == "paper" else BUNDLED)


def _identity(job: Training, network: Weights) -> str | None:
    """What a checkpoint knows its starting weights by."""
    if job.start is None:
        return _BUNDLED_IDENTITY if _start(job) else None
    return blake2b(b"".join(x.numpy().tobytes() for x in network.state_dict().values())).hexdigest()


def _starting_point(job: Training, checkpoint: Path) -> Weights:
    """A run that began on the network of format 1 ends on it."""
    start = _start(job)
    if not job.start and not job.restart and checkpoint.exists():
        state, record, version = CHECKPOINT.read(checkpoint)
        if job.recipe.config == "paper":
            return Published(cues="network.cues.weight" in state)
        if version == 1 or record["run"]["network"] == "bundled":
            start = BUNDLED_V1
    network = load_weights(start) if start else untrained(job.recipe)
    if isinstance(network, Published) != (job.recipe.config == "paper"):
        raise Refusal(f"{start} is not for --config {job.recipe.config}")
    return network


def _go_on(
    job: Training,
    run: Run,
    checks: list[Clip],
    checkpoint: Path,
    inputs: dict[str, object],
    processes: Processes,
) -> None:
    total, saved = job.recipe.steps, time.monotonic()
    parts = min(total // 500 + 1, 20)
    due = {total * n // parts for n in range(parts + 1)}
    with progress_bar(None, processes.leads, total=total, initial=run.steps, unit="step") as bar:
        while True:
            checking = run.steps in due - {score["step"] for score in run.scores}
            if processes.leads and checking:
                _validate(run, checks, job.folder)
            if processes.leads and (checking or time.monotonic() - saved > CHECKPOINT_SECONDS):
                run.save(checkpoint, inputs)
                saved = time.monotonic()
            if run.steps == total:
                return
            bar.set_postfix(loss=f"{run.step():.3f}", refresh=False)
            bar.update()


def _validate(run: Run, checks: list[Clip], folder: Path) -> None:
    result = run.result()
    samples = [list(rebuild(result, clip)) for clip in checks]
    psnr = mean_psnr(sample for clip in samples for sample in clip)
    run.scores.append({"step": run.steps, "psnr": psnr})
    log.warning("Step %d: %.2f dB on validation", run.steps, psnr)
    save_weights(result, folder / "latest.safetensors")
    _contact_sheet([clip[len(clip) // 2] for clip in samples]).save(folder / "samples.png")
    panels = {"Losses": _lines(run.losses), "Validation, dB": _lines(run.scores)}
    curves = chart({title: lines for title, lines in panels.items() if lines}, "Step")
    (folder / "curves.svg").write_text(curves, "utf-8")


def _lines(rows: list[dict[str, float]]) -> dict[str, Line]:
    names = dict.fromkeys(name for row in rows for name in row if name != "step")
    return {name: {row["step"]: row[name] for row in rows if name in row} for name in names}


def _contact_sheet(samples: list[Sample]) -> Image.Image:
    """A row for each: the prediction, then the target."""
    rows = [torch.cat(sample.rgb, 3)[0].permute(1, 2, 0) for sample in samples]
    width = max(row.shape[1] for row in rows)
    sheet = torch.cat([torch.nn.functional.pad(r, (0, 0, 0, width - r.shape[1])) for r in rows])
    return Image.fromarray((sheet * 127.5 + 128).clamp(0, 255).byte().numpy())
