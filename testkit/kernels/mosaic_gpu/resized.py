"""The NumPy-style formulas on blocks of other shapes, named like `softmax:100x7`."""

import random

from .numpy_style import FORMULAS

ANY_SHAPE = (
    "rms_norm",
    "layer_norm",
    "layer_norm_with_statistics",
    "layer_norm_backward",
    "add_and_rms_norm",
    "batch_norm",
    "l2_normalise",
    "softmax",
    "log_softmax",
    "softmax_backward",
    "kl_divergence",
    "cosine_distance",
    "huber_loss",
    "quantise_rows",
    "dequantise_rows_and_columns",
    "subtract_column_means",
    "unit_vectors",
    "gelu_of_a_large_block",
)


def named(name):
    base, _, shape = name.partition(":")
    formula = FORMULAS[base]
    if not shape:
        return formula
    rows, columns = map(int, shape.split("x"))

    def resized(given):
        sizes = (rows, columns) if len(given.shape) == 2 else (columns,)
        pairs = zip(given.shape, sizes, strict=True)
        return given._replace(shape=tuple(1 if old == 1 else new for old, new in pairs))

    return formula._replace(inputs=tuple(map(resized, formula.inputs)))


def drawn_name(seed):
    """A block of 2 to 64 thousand elements, in two or more rows of at least four. Half of the row
    counts are powers of two, and a third of the widths are multiples of 64."""
    draw = random.Random(seed)
    size = 2 ** draw.uniform(11, 16)
    columns = round(2 ** draw.uniform(2, 13))
    if draw.random() < 1 / 3:
        columns += -columns % 64
    rows = max(round(size / columns), 2)
    if draw.random() < 1 / 2:
        rows = 1 << rows.bit_length() - 1
    return f"{draw.choice(ANY_SHAPE)}:{rows}x{columns}"
