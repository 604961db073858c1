"""A diagnostic figure for each calibration step."""

from typing import Any

from matplotlib.figure import Figure

RADIUS_LABEL = "radius [Mpc/h]"


def panels(rows: int, columns: int) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(4.6 * columns, 3.7 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(rows * columns)]
