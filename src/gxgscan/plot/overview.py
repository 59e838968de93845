"""What quality control kept, and how many people carry each feature."""

from __future__ import annotations

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from gxgscan.errors import InputError
from gxgscan.plot.privacy import protect
from gxgscan.plot.style import BLUE, ORANGE, SMALL, axes_or_new, name_ticks, short_name, styled
from gxgscan.result import Result
from gxgscan.result.study import feature_noun
from gxgscan.result.words import capitalised

CARRIERS_SIZE = (2.2, 1.7)
_MOST_REASONS = 5
TOO_RARE = "Every feature of this run has too few carriers for a figure; see features.tsv."


def qc_summary(result: Result) -> pd.DataFrame:
    """Return what the run kept and dropped, as counts that name no sample.

    The columns are `kind`, `reason`, `count` and `kept`. Each kind (samples, variants, features) has
    one row for those kept, and then one for each of the commonest reasons for dropping.
    """
    noun = feature_noun(result)
    kept = {"sample": result.record.samples}
    if "variant" in result.variants:
        kept["variant"] = result.variants["variant"].nunique()
    if noun != "SNP" or "variant" not in kept or (result.excluded["kind"] == "feature").any():
        kept["feature"] = int((result.features["kind"] != "exposure").sum())
    rows = []
    for kind, count in kept.items():
        reasons = result.excluded.loc[result.excluded["kind"] == kind, "reason"].value_counts()
        if len(reasons) > _MOST_REASONS:
            others = pd.Series({"other reasons": reasons.iloc[_MOST_REASONS - 1 :].sum()})
            reasons = pd.concat([reasons.iloc[: _MOST_REASONS - 1], others])
        name = noun if kind == "feature" else kind
        rows += [(name, "", count, True), *((name, reason, n, False) for reason, n in reasons.items())]
    return pd.DataFrame(rows, columns=["kind", "reason", "count", "kept"])


def qc_size(result: Result) -> tuple[float, float]:
    return 2.0, max(CARRIERS_SIZE[1], 0.27 * len(qc_summary(result)))


@styled()
def qc(result: Result, ax: Axes | None = None, *, min_count: int | None = None) -> Axes:
    """Draw the share of the samples, variants and features that was kept, or dropped for each reason.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    counts = qc_summary(result)
    ax = axes_or_new(ax, qc_size(result))
    shares = 100 * counts["count"] / counts.groupby("kind")["count"].transform("sum")
    places = np.arange(len(counts)) + 0.5 * pd.factorize(counts["kind"])[0]
    bars = ax.barh(places, shares, height=0.7, color=np.where(counts["kept"], BLUE, ORANGE))
    ax.bar_label(bars, [f"{count:,}" for count in counts["count"]], padding=2, size=SMALL)
    names = [
        f"{capitalised(kind)}s kept"
        if kept
        else textwrap.fill(short_name(reason, 56), 30, break_on_hyphens=False)
        for kind, reason, kept in zip(counts["kind"], counts["reason"], counts["kept"], strict=True)
    ]
    name_ticks(ax.yaxis, places, names)
    for label, kept in zip(ax.get_yticklabels(), counts["kept"], strict=True):
        label.set_fontweight("bold" if kept else "normal")
    ax.set(xlim=(0, 135), xticks=[0, 50, 100], ylim=(places[-1] + 0.8, -0.8), xlabel="Share of those read, %")
    ax.spines["bottom"].set_bounds(0, 100)
    ax.tick_params(axis="y", length=0)
    return ax


@styled()
def carriers(result: Result, ax: Axes | None = None, *, min_count: int | None = None) -> Axes:
    """Draw a histogram of the number of carriers of each feature.

    A pair can be tested only if enough people carry both of its features.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    counts = (
        result.features.loc[result.features["kind"] != "exposure", "carriers"].dropna().to_numpy().clip(1)
    )
    if not len(counts):
        raise InputError(TOO_RARE)
    ax = axes_or_new(ax, CARRIERS_SIZE)
    wide = counts.max() > 30 * counts.min()
    spacing = np.geomspace if wide else np.linspace
    edges = np.unique(np.round(spacing(counts.min(), counts.max() + 1, 21))) - 0.5
    ax.stairs(np.histogram(counts, edges)[0], edges, fill=True, color=BLUE)
    if wide:
        ax.set_xscale("log")
        decades = np.log10(edges[-1] / edges[0])
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if decades < 2.5 else (1,), numticks=6))
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    noun = feature_noun(result)
    ax.set(xlabel=f"Carriers per {noun}", ylabel=f"{capitalised(noun)}s")
    return ax
