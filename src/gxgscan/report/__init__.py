"""One offline page and a folder of figures, made from a result alone."""

from __future__ import annotations

from pathlib import Path

import networkx as nx

from gxgscan.plot import interaction_graph
from gxgscan.report.figures import plan_figures, save_figure
from gxgscan.report.page import render_page
from gxgscan.report.tables import card_rows
from gxgscan.result import Result, save_folder
from gxgscan.result.files import FIGURES_FOLDER, REPORT_FILE, REPORT_RECORD
from gxgscan.result.rows import combinations_of

__all__ = ["write_report"]


def write_report(result: Result, folder: str | Path, *, pdf: bool = False) -> Path:
    """Write `report.html`, and each of its figures as SVG and PNG in `figures/`.

    An earlier report and its figures are replaced only once all the new ones are written.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    folder
        Where to write. It is made if it does not exist.
    pdf
        Also write each figure as PDF.

    Returns
    -------
    pathlib.Path
        The path of `report.html`.
    """
    hits = card_rows(result)
    formats = ["svg", "png", "pdf"] if pdf else ["svg", "png"]
    with save_folder(Path(folder) / REPORT_RECORD, {}, force=True) as staging:
        (drawn := staging / FIGURES_FOLDER).mkdir()
        planned = plan_figures(result, combinations_of(hits))
        figures = {plan.name: save_figure(plan, drawn, formats) for plan in planned}
        if "network" in figures:
            nx.write_graphml_xml(interaction_graph(result), drawn / "network.graphml", named_key_ids=True)
        page = render_page(result, hits, figures)
        (staging / REPORT_FILE).write_text(page, encoding="utf-8", errors="backslashreplace")
    return Path(folder) / REPORT_FILE
