"""Line charts, as SVG."""

from collections.abc import Mapping
from io import StringIO

from .errors import needing

type Line = Mapping[float, float]


def chart(panels: Mapping[str, Mapping[str, Line]], across: str) -> str:
    """Panels side by side, each with its title and its named lines."""
    with needing("train"):
        from matplotlib import rc_context
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator

    with rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
        figure = Figure((4 * len(panels), 3), layout="constrained")
        for place, (title, lines) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(1, len(panels), place, title=title, xlabel=across)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            drawn = [axes.plot(list(line), list(line.values()), ".-")[0] for line in lines.values()]
            # A long name would leave the plot no room.
            axes.legend(drawn, list(lines), fontsize="small").set_in_layout(False)
        out = StringIO()
        figure.savefig(out, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Type")))
    return out.getvalue()[out.getvalue().index("<svg") :]
