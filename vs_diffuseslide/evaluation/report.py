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
from .playback import FACTOR, Playback, Played, playback_rows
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


def page(title: str, results: Results, worst: dict[Case, list[Exhibit]], played: Played) -> str:
    headings, *rows = results.rows()
    clips = dict.fromkeys(name for each in results.scores.values() for name in each)
    template = Template(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.substitute(
        title=escape(title),
        table=_row("th", headings) + "".join(_row("td", row) for row in rows),
        playback=_playback(played),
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
        f'<figure><div class="wipe"><img alt="True" src="{_inline(trial.target)}">'
        f'<img alt="Made" class="made" src="{_inline(trial.prediction)}"></div>'
        '<input type="range" value="50" aria-label="Share that shows the made frame">'
        f"<figcaption>{escape(exhibit.clip)}, frame {trial.frame}: {exhibit.psnr:.2f} dB"
        "</figcaption></figure>"
    )


def _playback(played: Played) -> str:
    if not played:
        return ""
    headings, *rows = playback_rows(played)
    worst = {
        method: min(clips.items(), key=lambda item: item[1].roughest)
        for method, clips in played.items()
    }
    return (
        f"<h2>Playback at {FACTOR}x</h2><table>{_row('th', headings)}"
        f"{''.join(_row('td', row) for row in rows)}</table>"
        "<p>The roughest stretch is on the left, and the source's frames are on the right.</p>"
    ) + "".join(
        f'<figure class="loop"><img alt="Loop" src="{_loop(found)}"><figcaption>{escape(method)}: '
        f"{escape(clip)}, from frame {found.first}</figcaption></figure>"
        for method, (clip, found) in worst.items()
    )


def _loop(found: Playback) -> str:
    (first, *rest), out = map(_picture, found.stretch.frames()), BytesIO()
    first.save(out, "WEBP", save_all=True, append_images=rest, duration=42, quality=90)
    return f"data:image/webp;base64,{b64encode(out.getvalue()).decode()}"


def _picture(frame: vs.VideoFrame) -> Image.Image:
    picture = Image.fromarray(rgb(frame).permute(1, 2, 0).numpy())
    picture.thumbnail((1920, 1920))
    return picture


def _inline(frame: vs.VideoFrame) -> str:
    picture, out = _picture(frame), BytesIO()
    picture.save(out, "JPEG", quality=95, subsampling=0)
    return f"data:image/jpeg;base64,{b64encode(out.getvalue()).decode()}"
