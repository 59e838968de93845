"""One offline page and a folder of figures, made from a result alone."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import networkx as nx

from gxgscan.plot import interaction_graph
from gxgscan.plot.privacy import protect
from gxgscan.report.cards import card_rows
from gxgscan.report.figures import plan_figures, save_figure
from gxgscan.report.page import render_page
from gxgscan.result import Result, save_folder
from gxgscan.result.files import FIGURES_FOLDER, REPORT_FILE, REPORT_RECORD
from gxgscan.result.rows import combinations_of, signal_numbers
from gxgscan.result.words import combination_label, listed
from gxgscan.settings import FEWEST_PEOPLE

__all__ = ["write_report"]


def write_report(
    result: Result, folder: str | Path, *, pdf: bool = False, min_count: int | None = None
) -> Path:
    """Write `report.html`, and each of its figures as SVG and PNG in `figures/`.

    They are made to be sent on. They show nothing about the trait of a variant or gene that fewer than
    five people carry, and no mean of fewer than five people. docs/report.md has the rule and its limits.

    `report.json` lists the files written. An earlier report is replaced only once the new one is whole.
    A file that gxgscan did not write is never replaced: if one is in the way, nothing is written.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    folder
        Where to write. It is made if it does not exist.
    pdf
        Also write each figure as PDF.
    min_count
        Raise five to this number, and also show no smaller count of people, apart from zero. All of Us
        demands 21. By default it is the `min_count` that the run was given, if any.

    Returns
    -------
    pathlib.Path
        The path of `report.html`.
    """
    result = protect(result, min_count)
    leading = card_rows(result)
    formats = ["svg", "png", "pdf"] if pdf else ["svg", "png"]
    with save_folder(Path(folder) / REPORT_RECORD, {}, force=True) as staging:
        (drawn := staging / FIGURES_FOLDER).mkdir()
        planned = plan_figures(result, combinations_of(leading))
        figures = {plan.name: save_figure(plan, drawn, formats) for plan in planned}
        if "network" in figures:
            nx.write_graphml_xml(interaction_graph(result), drawn / "network.graphml", named_key_ids=True)
        page = render_page(result, leading, figures)
        (staging / REPORT_FILE).write_text(page, encoding="utf-8", errors="backslashreplace")
    return Path(folder) / REPORT_FILE


def write_and_tell(
    result: Result, folder: Path, say: Callable[[str], object], *, pdf: bool = False, min_count: int | None
) -> Path:
    """Write the report, and `say` which signals it lacks. The page itself must not hint at them."""
    shown = protect(result, min_count)
    path = write_report(shown, folder, pdf=pdf)
    kept = set(signal_numbers(result.table)[shown.table.index])
    leads = zip(result.signals.get("signal", []), combinations_of(result.signals), strict=True)
    if lacking := [combination_label(names) for signal, names in leads if signal not in kept]:
        say(
            f"The report and its figures leave out {listed(lacking)}, which could reveal fewer than "
            f"{shown.min_count or FEWEST_PEOPLE} people. signals.tsv has every signal."
        )
    return path
