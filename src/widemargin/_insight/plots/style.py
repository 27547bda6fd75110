"""What the pictures share: their axes, their legends, and users' text in any script."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes

from widemargin._insight.wording import clipped

MOST_IN_LEGEND = 10


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _has(path: str, character: str) -> bool:
    return bool(font_manager.get_font(path).get_char_index(ord(character)))


@functools.cache
def _family_with(character: str) -> str | None:
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name))
    # Matplotlib's last resort has a placeholder for everything.
    usable = (font for font in fonts if not font.name.startswith("Last Resort"))
    return next((font.name for font in usable if _has(font.fname, character)), None)


def literal(texts: Iterable[str]) -> dict[str, Any]:
    """Text properties under which dollar signs are not mathematics, and each character has an installed font."""
    usual = font_manager.findfont(font_manager.FontProperties())
    foreign = sorted(character for character in set("".join(texts)) if character > "~" and not _has(usual, character))
    others = dict.fromkeys(filter(None, map(_family_with, foreign)))
    return {"parse_math": False, "fontfamily": [*rcParams["font.family"], *others]}


def label_axes(ax: Axes, across: str, up: str) -> None:
    ax.set_xlabel(across, **literal([across]))
    ax.set_ylabel(up, **literal([up]))
    ax.spines[["top", "right"]].set_visible(False)


def add_legend(ax: Axes, entries: Sequence[tuple[Any, Any]]) -> None:
    """A legend above the axes, from (handle, name) pairs. Names are set afterwards, as a leading _ would hide one."""
    names = [clipped(name, 28) for _, name in entries]
    columns = min(len(names), 4 if max(map(len, names)) < 14 else 3)
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2, "ncols": columns}
    handles = [handle for handle, _ in entries]
    legend = ax.legend(handles, ["-"] * len(names), frameon=False, fontsize="small", columnspacing=1.2, **place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **literal([name]))
