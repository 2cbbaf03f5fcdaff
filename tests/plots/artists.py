"""Helpers that read the plotted data back from Matplotlib artists."""

import numpy as np


def get_line_data(ax, label):
    """Return the x and y values, of shape (2, point), of the only line with `label`."""
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return np.array(line.get_data(), dtype=float)


def get_bar_heights(ax):
    return [bar.get_height() for bar in ax.patches]


def get_annotation_text(ax):
    return " ".join(text.get_text() for text in ax.texts)


def get_artist_coordinates(ax):
    """Return the coordinates of all lines, patches and collections, except a line labelled true."""
    lines = [line.get_xydata() for line in ax.lines if line.get_label() != "true"]
    patches = [
        patch.get_patch_transform().transform(patch.get_path().vertices) for patch in ax.patches
    ]
    collections = [collection.get_offsets().data for collection in ax.collections]
    return lines + patches + collections
