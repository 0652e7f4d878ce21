"""The report's plots, as SVG. Each is None when there is nothing that may be shown."""

from collections.abc import Iterable
from io import BytesIO

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from phenorisk.reports.disclosure import blurred, curve_points
from phenorisk.scoring.arrays import Floats
from phenorisk.scoring.validation.design import YEAR_DAYS
from phenorisk.scoring.validation.findings import Findings, Metric

_INK, _GREY = "#1f5f8b", "#777777"
# Told apart without colour vision too: they darken as the score rises.
_QUARTILES = {1: "#e0a526", 2: "#4fa98c", 3: "#3469a5", 4: "#3b1f54"}


def _axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.6, 3.2))
    axes = figure.add_axes((0.16, 0.15, 0.8, 0.82), xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def _svg(figure: Figure) -> bytes:
    file = BytesIO()
    with rc_context({"svg.hashsalt": "phenorisk"}):
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return file.getvalue()


def _with_intervals(axes: Axes, x: Floats, metrics: Iterable[Metric]) -> None:
    value, low, high = blurred(np.array([[*vars(metric.estimate).values()] for metric in metrics], float)).T
    axes.vlines(x, low, high, color=_INK, alpha=0.5)
    axes.plot(x, value, "o-", color=_INK, markersize=5, linewidth=1)


def share_of_cases(findings: Findings) -> bytes | None:
    bands = findings.named("share_of_cases")
    if len(bands) < 2:
        return None
    figure, axes = _axes("Percentile of the score in the matched sample", "Share who are cases")
    edges = np.array([name.partition("=")[2].split("-") for name in bands], float)
    axes.axhline(0.5, color=_GREY, linestyle="--", linewidth=1)
    _with_intervals(axes, edges.mean(axis=1), bands.values())
    axes.set(xlim=(0, 101), ylim=(0, 1))
    return _svg(figure)


def survival(findings: Findings, origin: str) -> bytes | None:
    drawn = [(curve, points) for curve in findings.curves if (points := curve_points(curve))]
    if not drawn:
        return None
    figure, axes = _axes(f"Years since {origin}", "Cases still alive")
    for curve, points in drawn:
        years, colour = np.append(0, curve.day[points]) / YEAR_DAYS, _QUARTILES[curve.quartile]
        limits = (curve.survival, curve.low, curve.high)
        alive, low, high = (blurred(np.append(1, part[points])) for part in limits)
        axes.fill_between(years, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.plot(years, alive, ".-", color=colour, label=f"Q{curve.quartile}")
    axes.set(xlim=(0, None), ylim=(0, 1.02))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="lower left", frameon=False, ncols=4, columnspacing=1, handlelength=1.4)
    return _svg(figure)


def calibration(findings: Findings) -> bytes | None:
    observed = findings.named("risk_observed")
    if len(observed) < 2:
        return None
    figure, axes = _axes("Predicted probability", "Share diagnosed")
    predicted = np.array([metric.estimate.value for metric in findings.named("risk_predicted").values()])
    axes.axline((0, 0), slope=1, color=_GREY, linestyle="--", linewidth=1)
    _with_intervals(axes, predicted, observed.values())
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _svg(figure)
