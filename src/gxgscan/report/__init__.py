"""One offline page and a folder of figures, made from a result alone."""

from __future__ import annotations

from pathlib import Path

import networkx as nx

from gxgscan.plot import interaction_graph
from gxgscan.report.cards import card_rows
from gxgscan.report.figures import plan_figures, save_figure
from gxgscan.report.page import render_page
from gxgscan.result import Result, write_atomically
from gxgscan.result.folder import FIGURES_FOLDER, REPORT_FILE, report_files, staging_folder
from gxgscan.result.rows import combinations_of

__all__ = ["write_report"]


def write_report(result: Result, folder: str | Path, *, pdf: bool = False) -> Path:
    """Write `report.html` and `figures/` into `folder`, and return the report's path.

    An earlier report and its figures are replaced only once all the new ones are written.

    Parameters
    ----------
    pdf
        Also write each figure as PDF, beside SVG and PNG.
    """
    folder = Path(folder)
    hits = card_rows(result)
    formats = ["svg", "png", "pdf"] if pdf else ["svg", "png"]
    with staging_folder(folder) as staging:
        planned = plan_figures(result, combinations_of(hits))
        figures = {plan.name: save_figure(plan, staging, formats) for plan in planned}
        if "network" in figures:
            with write_atomically(staging / "network.graphml") as temporary:
                nx.write_graphml_xml(interaction_graph(result), temporary, named_key_ids=True)
        with write_atomically(staging / REPORT_FILE) as temporary:
            page = render_page(result, hits, figures)
            temporary.write_text(page, encoding="utf-8", errors="backslashreplace")
        (folder / FIGURES_FOLDER).mkdir(exist_ok=True)
        for outdated in report_files(folder):
            outdated.unlink()
        for file in staging.iterdir():
            file.replace(folder / ("" if file.name == REPORT_FILE else FIGURES_FOLDER) / file.name)
    return folder / REPORT_FILE
