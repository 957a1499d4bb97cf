"""A matplotlib Figure as inline SVG that takes its colours from the page.

    svg = inline_svg(lambda figure: figure.subplots().plot(x, y, color=colour("accent")), "What it shows")

The result has no style element, which the pages' Content-Security-Policy would refuse.
"""

import io
import re
import warnings
from collections.abc import Callable
from itertools import count
from threading import Lock
from typing import Any
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

_POINTS_PER_INCH = 72
_LABEL_CHARS = 24
_NOT_XML = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_LEFT_OUT = ("metadata", "style")

_stand_ins: dict[str, str] = {}
_numbers = count()
# Matplotlib's settings and font objects are shared by the whole process.
_drawing = Lock()

# The browser sets the text, in its own fonts.
warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font|Matplotlib currently does not support")


def colour(variable: str) -> str:
    """A colour for matplotlib, which becomes the CSS variable `--variable`."""
    return _stand_ins.setdefault(variable, f"#fe01{len(_stand_ins):02x}")


def short_label(text: str, chars: int = _LABEL_CHARS) -> str:
    """A user's words on one line that XML can hold."""
    line = _NOT_XML.sub("\ufffd", text)
    return line if len(line) <= chars else f"{line[: chars - 1]}…"


_SETTINGS: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 12,
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "text.color": colour("text"),
    **dict.fromkeys(("axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), colour("muted")),
    **dict.fromkeys(("axes.edgecolor", "grid.color", "xtick.color", "ytick.color"), colour("line")),
}


def inline_svg(
    draw: Callable[[Figure], object], description: str, *, width: float = 480, height: float = 220
) -> Markup:
    """Sizes are in the SVG's own units, in which text is 12 high. An artist's `gid` becomes its class."""
    drawn = io.BytesIO()
    with _drawing, rc_context(_SETTINGS):
        figure = Figure((width / _POINTS_PER_INCH, height / _POINTS_PER_INCH), dpi=_POINTS_PER_INCH)
        draw(figure)
        FigureCanvasSVG(figure).print_svg(drawn)  # type: ignore[no-untyped-call]
        gids = {artist.get_gid() for artist in figure.findobj()} - {None}
        prefix = f"c{next(_numbers)}-"
    root = ElementTree.fromstring(drawn.getvalue())
    for element in root.iter():
        element[:] = [each for each in element if _local(each.tag) not in _LEFT_OUT]
        element.tag = _local(element.tag)
        element.attrib = _attributes(element, prefix, gids)
    root.attrib = {
        "class": "chart",
        "viewBox": root.attrib["viewBox"],
        "role": "img",
        "aria-label": description,
        "stroke-linejoin": "round",
    }
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _attributes(element: ElementTree.Element, prefix: str, gids: set[str | None]) -> dict[str, str]:
    found = {_local(name): value for name, value in element.attrib.items()}
    for declaration in filter(str.strip, found.pop("style", "").split(";")):
        name, _, value = map(str.strip, declaration.partition(":"))
        found[name] = value
    found.pop("font-family", None)
    variables = {stand_in: f"var(--{name})" for name, stand_in in list(_stand_ins.items())}
    found |= {name: variables[found[name]] for name in ("fill", "stroke") if found.get(name) in variables}
    # Several charts share a page, and an id must not repeat in it.
    if (id_ := found.pop("id", None)) and element.tag != "g":
        found["id"] = prefix + id_
    elif id_ in gids and id_:
        found["class"] = id_
    return found | {
        name: found[name].replace("#", f"#{prefix}") for name in ("href", "clip-path") if name in found
    }
