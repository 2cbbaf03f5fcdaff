"""Figure layout shared by all plots: panels, colours, labels and legends."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator, MaxNLocator

from pystanbook.errors import SettingsError

# Petroff's 10-colour palette (arXiv:2107.02270), distinguishable with colour vision deficiency.
COLOURS = [
    "#3f90da",
    "#ffa90e",
    "#bd1f01",
    "#832db6",
    "#94a4a2",
    "#a96b59",
    "#e76300",
    "#b9ac70",
    "#717581",
    "#92dadd",
]
MAIN, LIGHT, DARK, ALERT = COLOURS[0], "#b9d7f1", "#123a5f", COLOURS[2]
_MAX_LEGEND_ENTRIES = 24
_MAX_LEGEND_ROWS = 12

Panels = Axes | Sequence[Axes] | np.ndarray | None


def get_colours(count: int) -> Any:
    """Return at least `count` distinct colours."""
    return COLOURS if count <= len(COLOURS) else plt.get_cmap("viridis", count)(range(count))


def format_label(label: object, width: int) -> str:
    """Return `label` wrapped to `width` characters, with ``$`` escaped to disable mathtext."""
    lines = textwrap.wrap(str(label), width, drop_whitespace=False, replace_whitespace=False)
    return "\n".join(lines).replace("$", r"\$")


class _LabelWidthLocator(AutoLocator):
    """Use fewer ticks if their labels would overlap; AutoLocator assumes about 5 characters."""

    def __call__(self) -> Any:
        axis: Any = self.axis
        ticks = super().__call__()
        label_length = max(map(len, axis.get_major_formatter().format_ticks(ticks)), default=0)
        # get_tick_space() counts slots of 3 em. A character takes 0.65 em, and the padding 1 em.
        max_intervals = int(3 * axis.get_tick_space() / (0.65 * label_length + 1))
        if label_length < 5 or len(ticks) - 1 <= max_intervals:
            return ticks
        locator = MaxNLocator(
            max(max_intervals, 1),
            steps=[1, 2, 2.5, 5, 10],
            min_n_ticks=2 if max_intervals > 1 else 1,
        )
        return locator.tick_values(*axis.get_view_interval())


def set_integer_ticks(ax: Axes) -> None:
    """Restrict the x ticks of `ax` to integers."""
    locator = _LabelWidthLocator()
    locator.set_params(integer=True, steps=[1, 2, 5, 10])
    ax.xaxis.set_major_locator(locator)


def create_panels(
    count: int, ax: Panels, *, size: tuple[float, float] = (6.4, 4), column_count: int | None = None
) -> list[Axes]:
    """Return `count` axes: those in `ax`, or those of a new figure if `ax` is None.

    `size` is the size in inches of a single panel; several panels are scaled down.
    """
    if ax is not None:
        axes = list(np.ravel(np.array(ax, dtype=object)))
        if len(axes) != count:
            raise SettingsError(
                f"ax has {len(axes)} axes for {count} panels. Pass {count} axes, or change pars."
            )
        return axes
    if column_count is None:
        column_count = min(math.ceil(count**0.5), 5 if count > 36 else 4)
    row_count = math.ceil(count / column_count)
    if count == 1:
        scale = 1.0
    elif count <= 4:
        scale = 0.75
    else:
        scale = 0.55
    figure = plt.figure(
        figsize=(column_count * size[0] * scale, row_count * size[1] * scale), layout="constrained"
    )
    axes = [figure.add_subplot(row_count, column_count, index + 1) for index in range(count)]
    for panel in axes:
        style_axes(panel)
    return axes


def style_axes(ax: Axes) -> None:
    """Hide the top and right spines of `ax`, and keep its x tick labels from overlapping."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.xaxis.set_major_locator(_LabelWidthLocator())


def create_panel(ax: Axes | None, size: tuple[float, float] = (6.4, 4)) -> Axes:
    """Return `ax`, or the only axes of a new figure of `size` inches if `ax` is None."""
    return create_panels(1, ax, size=size)[0]


def create_row_panel(
    ax: Axes | None, labels: Sequence[str], row_height: float
) -> tuple[Axes, np.ndarray]:
    """Return a panel with one row per label, top to bottom, and the y position of each row.

    `row_height` is in inches, and is increased to fit wrapped labels.
    """
    label_lines = [label.split("\n") for label in labels] or [[""]]
    max_line_length = max(len(line) for lines in label_lines for line in lines)
    row_height = max(row_height, 0.18 * max(map(len, label_lines)))
    figure_width = 6.4 + 0.08 * max(max_line_length - 12, 0)
    ax = create_panel(ax, (figure_width, 1.2 + row_height * max(len(labels), 3)))
    y_positions = np.arange(len(labels))[::-1]
    ax.set_yticks(y_positions, labels)
    ax.set(ylabel="Quantity", ylim=(-0.6, len(labels) - 0.4))
    return ax, y_positions


def add_legend(axes: Sequence[Axes]) -> None:
    """Add one legend for all `axes`, outside the top right panel so that it hides no data."""
    entries = {
        label: handle
        for ax in axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if not 0 < len(entries) <= _MAX_LEGEND_ENTRIES:
        return
    top_right = max(axes, key=lambda ax: (round(ax.get_position().y1, 2), ax.get_position().x1))
    legend = top_right.legend(
        entries.values(),
        entries,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
        labelspacing=0.25,
        handlelength=1.2,
        ncols=math.ceil(len(entries) / _MAX_LEGEND_ROWS),
    )
    for line in legend.get_lines():
        line.set(linewidth=2, alpha=1)


def finalize_axes(axes: Sequence[Axes], note: str = "") -> Any:
    """Add the legend, and `note` as the figure title; return one Axes or an array of them."""
    add_legend(axes)
    if note:
        axes[0].figure.suptitle(note, size="medium", color="0.35")
    return axes[0] if len(axes) == 1 else np.array(axes, dtype=object)


def render_png(figure: Figure) -> bytes:
    """Return `figure` rendered as PNG, and close it."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    plt.close(figure)
    return buffer.getvalue()
