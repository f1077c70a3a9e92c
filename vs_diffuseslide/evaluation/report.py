"""One page of HTML that needs no other file: the scores, their plots, and the worst frames."""

from base64 import b64encode
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from io import BytesIO
from string import Template

import vapoursynth as vs
from PIL import Image

from ..plots import chart
from .results import Case, Results
from .scores import METRICS, rgb
from .withheld import Trial

WORST = 4
"""Frames shown for each case."""


@dataclass(frozen=True)
class Exhibit:
    psnr: float
    clip: str
    trial: Trial


def page(title: str, results: Results, worst: dict[Case, list[Exhibit]]) -> str:
    headings, *rows = results.rows()
    clips = dict.fromkeys(name for each in results.scores.values() for name in each)
    template = Template(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.substitute(
        title=escape(title),
        table=_row("th", headings) + "".join(_row("td", row) for row in rows),
        plots="".join(f"<h3>{escape(name)}</h3>{_plot(results, name)}" for name in clips),
        frames="".join(
            f"<h3>{escape(', '.join(case))}</h3>{''.join(map(_wipe, exhibits))}"
            for case, exhibits in worst.items()
        ),
    )


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"


def _plot(results: Results, clip: str) -> str:
    cases = {", ".join(case): each[clip] for case, each in results.scores.items()}
    panels = {
        METRICS[metric]: {
            name: {float(n): scores[metric] for n, scores in frames.items() if metric in scores}
            for name, frames in cases.items()
        }
        for metric in ("psnr", "ssim", "lpips")
    }
    return chart(panels, "Frame")


def _wipe(exhibit: Exhibit) -> str:
    trial = exhibit.trial
    return (
        f'<figure><div class="wipe"><img alt="True" src="{_inline(trial.true)}">'
        f'<img alt="Made" class="made" src="{_inline(trial.made)}"></div>'
        '<input type="range" value="50" aria-label="Share that shows the made frame">'
        f"<figcaption>{escape(exhibit.clip)}, frame {trial.frame}: {exhibit.psnr:.2f} dB"
        "</figcaption></figure>"
    )


def _inline(frame: vs.VideoFrame) -> str:
    picture, out = Image.fromarray(rgb(frame).permute(1, 2, 0).numpy()), BytesIO()
    picture.thumbnail((1920, 1920))
    picture.save(out, "JPEG", quality=95, subsampling=0)
    return f"data:image/jpeg;base64,{b64encode(out.getvalue()).decode()}"
