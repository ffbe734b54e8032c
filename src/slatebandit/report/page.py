"""What every page is made with: one look for charts, inline SVG, and escaped templates."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, GREY = "#1f2733", "#66707d"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
# In inches. At this width a chart's text can still be read on a phone.
CHART_WIDTH = 4.8

STYLE = {
    "axes.edgecolor": "#c5cbd3",
    "axes.labelcolor": GREY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 10,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "text.color": INK,
    "text.parse_math": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
}


@contextmanager
def chart_style() -> Iterator[None]:
    """Draw in the project's style, whatever the user's own matplotlib settings are."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # Text stays text in the SVG, so the browser's fonts draw what matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def inline_svg(name: str, height: float, draw: Callable[[Axes], None]) -> Markup:
    """Return a chart as an `<svg>` element. Charts with different names share no id."""
    file = io.StringIO()
    with chart_style(), matplotlib.rc_context({"svg.hashsalt": name}):
        figure = Figure((CHART_WIDTH, height), layout="constrained")
        draw(figure.subplots())
        figure.savefig(
            file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    svg = file.getvalue()
    # Groups are numbered from 1 in each chart, and nothing refers to them.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :]))


def short_label(text: str, width: int) -> str:
    """Fit a user's text on one line of an axis. Either end may be what tells it apart."""
    line = "".join(letter if letter.isprintable() else " " for letter in text)
    tail = width // 3
    return line if len(line) <= width else f"{line[: width - tail - 1]}…{line[-tail:]}"


def render(template: str, **values: object) -> str:
    """Fill a template of this package, escaping every value that is not `Markup`."""
    environment = Environment(
        loader=PackageLoader("slatebandit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["whole"] = "{:z,.0f}".format
    return environment.get_template(template).render(values)
