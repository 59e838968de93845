"""The report's HTML."""

from __future__ import annotations

import json
import re
import shlex
from base64 import b64encode
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from gxgscan.plot.privacy import ProtectedResult
from gxgscan.report.cards import make_cards, other_card_rows
from gxgscan.report.methods import REFERENCES, methods_paragraph
from gxgscan.report.results import describe_inflation, results_paragraph
from gxgscan.report.tables import Listing, gene_pair_listing, paper_table, signal_table, sortable_table
from gxgscan.result.printing import mdr_table
from gxgscan.result.rows import VERDICTS, combinations_of
from gxgscan.result.study import describe_samples, feature_noun
from gxgscan.result.summary import DOUBTED_HEADING, summarize
from gxgscan.result.words import format_count, listed
from gxgscan.settings import FEWEST_PEOPLE

MOST_SIGNALS = 200
_ONE_PIECE = re.compile(r"(?<!\S)--[a-z-]{1,25}|\b\d[\d.]{0,4}e-\d{1,3}\b")


def render_page(result: ProtectedResult, leading: pd.DataFrame, figures: dict[str, Any]) -> str:
    """Return the page. `leading` are from `card_rows`, and `figures` are from `save_figure`, by name."""
    environment = Environment(
        loader=PackageLoader("gxgscan.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda data: b64encode(data).decode(),
        "count": format_count,
        "unbroken": _unbroken,
    }
    summary, with_cards = (
        summarize(result, MOST_SIGNALS),
        pd.concat([leading, other_card_rows(result, leading)]),
    )
    numbers = {names: number for number, names in enumerate(combinations_of(with_cards), 1)}
    page = environment.get_template("report.html").render(
        trait=result.record.trait,
        samples=describe_samples(result),
        summary=summary,
        result=result,
        fewest=result.min_count or FEWEST_PEOPLE,
        noun=feature_noun(result),
        interactions=signal_table(summary.interactions, numbers),
        doubted=signal_table(summary.doubted, numbers),
        doubted_heading=DOUBTED_HEADING,
        mdr=_mdr_listing(result),
        inflation=describe_inflation(result),
        table=sortable_table(result, with_cards),
        gene_pairs=gene_pair_listing(result),
        verdicts=VERDICTS,
        cards=make_cards(result, with_cards, len(leading)),
        n_leading=len(leading),
        figures=figures,
        exclusions=_exclusions(result),
        methods=(methods := methods_paragraph(result)),
        results=results_paragraph(result),
        references=[text for cited, text in REFERENCES.items() if cited in methods],
        paper_table=paper_table(summary.interactions + summary.doubted),
        command=_command(result),
        provenance=_provenance(result),
    )
    return page.lstrip()


def _unbroken(text: str) -> Markup:
    """Escape a text, and keep a line from ending inside an option, such as `--out`, or a p-value."""
    return Markup(_ONE_PIECE.sub(r'<span class="unbroken">\g<0></span>', str(escape(text))))


def _exclusions(result: ProtectedResult) -> Listing:
    """Count what was dropped for each reason. Samples' IDs must not appear on the page."""
    excluded = result.excluded
    counts = excluded.groupby(["kind", "reason"], sort=False).size().reset_index(name="count")
    rows = [(kind, reason, format_count(count)) for kind, reason, count in counts.itertuples(index=False)]
    note = "excluded.tsv names each of them." if rows else "Nothing was dropped."
    if result.min_count:
        note = (
            f"A reason that applies to fewer than {result.min_count} samples is not listed; see excluded.tsv."
        )
    if covariates := excluded.loc[excluded["kind"] == "covariate", "id"].tolist():
        note += f" Covariates left out of the model: {listed(covariates)}."
    return Listing("Dropped", ["what", "why", "how many"], rows, text_columns=2, note=note)


def _mdr_listing(result: ProtectedResult) -> Listing:
    table = mdr_table(result)
    note = (
        "Accuracies are balanced, and p_study is the corrected p of the accuracy. MDR names a model even in "
        "pure noise; the verdict says whether to believe it."
    )
    rows = list(table.itertuples(index=False, name=None))
    return Listing("MDR's best model of each order", table.columns.tolist(), rows, 2, note if rows else "")


def _command(result: ProtectedResult) -> str:
    """Return the command that made the run or, for a run made in Python, the call."""
    record = result.record
    if record.command:
        return shlex.join(record.command)
    names = ["score", "n_permutations", "folds", "top", "pointwise", "seed", "follow_up", "alpha", "null"]
    targets = [] if record.exposure else ["screen", "anchor", "between", "combinations"]
    names += [name for name in [*targets, "scale", "condition"] if getattr(record, name)]
    arguments = [
        "features",
        "trait",
        *["event=event"] * bool(record.event),
        *["exposure=exposure"] * bool(record.exposure),
        f"order={list(record.orders)}",
    ]
    arguments += [f"{name}={getattr(record, name)!r}" for name in names]
    return f"# In Python, on the same features and trait:\ngxgscan.scan({', '.join(arguments)})"


def _provenance(result: ProtectedResult) -> list[Listing]:
    listings = [Listing("Inputs", ["file"], [(path,) for path in result.record.inputs])]
    for section in ["settings", "versions"] if result.min_count else ["settings", "counts", "versions"]:
        rows: list[tuple[str, ...]] = [(name, _as_text(value)) for name, value in result.run[section].items()]
        listings.append(Listing(section.capitalize(), ["name", "value"], rows, text_columns=2))
    return listings


def _as_text(value: Any, longest: int = 300) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= longest else f"{text[:longest]}\N{HORIZONTAL ELLIPSIS} (see run.json)"
