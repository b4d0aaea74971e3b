"""What all figures share: their style, their colours, and the way to SVG."""

import base64
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps, style
from matplotlib.figure import Figure

from colpo_core.report.wording import printable

INK, GREY = "#1c2430", "#8a93a0"
OKABE_ITO = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
MOST_NAMED = 12  # in a legend
_LONGEST = 24
_STYLE = {
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.parse_math": False,  # a label may hold dollar signs
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.wspace": 0.06,
    "svg.fonttype": "none",  # text stays text: it can be edited, and the reader's fonts draw any script
    "svg.hashsalt": "colpo",
}


@dataclass(frozen=True)
class Drawn:
    svg: bytes

    @property
    def size(self) -> str:
        """How much of the page's width it takes: a class of style.css."""
        points = float(re.findall(rb'width="([\d.]+)pt"', self.svg[:1000])[0])
        return "small" if points < 300 else "medium" if points < 500 else "wide"

    @property
    def uri(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


@contextmanager
def styled() -> Iterator[None]:
    """Our style, whatever the user's own is. Hers is back afterwards."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # fonts here only measure the text
        yield


def drawn(figure: Figure | None) -> Drawn | None:
    if figure is None:
        return None
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=200, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Drawn(svg.getvalue())


def colours(count: int) -> list[Any]:
    """Colours that colour-blind readers can tell apart."""
    if count <= len(OKABE_ITO):
        return list(OKABE_ITO[:count])
    return [tuple(colour) for colour in colormaps["viridis"](np.linspace(0, 0.95, count))]


def short(name: str, longest: int = _LONGEST) -> str:
    """A user's text as a label."""
    name = printable(name)
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"


def legend(owner: Any, handles: Sequence[Any], names: Sequence[str], most: int = MOST_NAMED, **where: Any) -> None:
    """Names are set afterwards, since matplotlib may drop those that start with an underscore."""
    if 0 < len(names) <= most:
        made = owner.legend(handles, [" "] * len(names), **where)
        for text, name in zip(made.get_texts(), names, strict=True):
            text.set_text(name)
