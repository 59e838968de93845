"""The report's HTML."""

from __future__ import annotations

import json
import shlex
from base64 import b64encode
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from gxgscan.plot.privacy import ProtectedResult
from gxgscan.report.methods import REFERENCES, methods_paragraph
from gxgscan.report.tables import Listing, make_cards, results_table, signal_listing
from gxgscan.result.rows import VERDICTS, combinations_of, significant_rows
from gxgscan.result.summary import feature_noun, summarize
from gxgscan.result.words import combination_label, format_count, format_number, format_p, listed
from gxgscan.settings import FEWEST_PEOPLE


def render_page(result: ProtectedResult, hits: pd.DataFrame, figures: dict[str, Any]) -> str:
    """Return the page. `hits` are the rows that get a card, and `figures` are from `save_figure`, by name."""
    environment = Environment(
        loader=PackageLoader("gxgscan.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": lambda data: b64encode(data).decode(), "count": format_count}
    page = environment.get_template("report.html").render(
        trait=result.record.trait,
        summary=summarize(result),
        result=result,
        fewest=result.min_count or FEWEST_PEOPLE,
        noun=feature_noun(result),
        has_interaction=significant_rows(result)["verdict"].eq("interaction").any(),
        signals=signal_listing(result),
        table=results_table(result, hits),
        verdicts=VERDICTS,
        cards=make_cards(result, hits),
        figures=figures,
        exclusions=_exclusions(result),
        methods=methods_paragraph(result),
        best_models=_best_models(result),
        references=REFERENCES,
        command=_command(result),
        provenance=_provenance(result),
    )
    return page.lstrip()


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


def _best_models(result: ProtectedResult) -> Listing:
    models = result.record.best_models
    rows: list[tuple[str, ...]] = []
    highest = result.table.dropna(subset="z").nlargest(1, "z")
    for names, z, p in zip(combinations_of(highest), highest["z"], highest["p_study"], strict=True):
        rows.append(
            ("Highest z", combination_label(names), f"z {format_number(z)}, corrected p {format_p(p)}")
        )
    by_order = models.get("mdr_by_order") or {}
    rules = {"MDR": models.get("mdr")} | {
        f"MDR, order {k}": by_order[k] for k in by_order if len(by_order) > 1
    }
    for rule, best in rules.items():
        if best:
            support = f"folds won {best['cvc']}, held-out accuracy {format_number(best['ba_test'])}"
            rows.append((rule, combination_label(best["features"]), support))
    note = "These rules name a model even in pure noise; the verdict says whether to believe it."
    headings = ["rule", "combination", "support"]
    return Listing("The best model by each paper's rule", headings, rows, 3, note if rows else "")


def _command(result: ProtectedResult) -> str:
    """Return the command that made the run or, for a run made in Python, the call."""
    record = result.record
    if record.command:
        return shlex.join(record.command)
    names = ["score", "n_permutations", "folds", "top", "pointwise", "seed", "follow_up"]
    targets = [] if record.exposure else ["screen", "anchor", "between", "combinations"]
    names += [name for name in targets if getattr(record, name)]
    arguments = [
        "features",
        "trait",
        *["exposure=exposure"] * bool(record.exposure),
        f"order={list(record.orders)}",
    ]
    arguments += [f"{name}={getattr(record, name)!r}" for name in names]
    return f"# In Python, on the same features and trait:\ngxgscan.scan({', '.join(arguments)})"


def _provenance(result: ProtectedResult) -> list[Listing]:
    listings = [Listing("Inputs", ["file"], [(path,) for path in result.record.inputs])]
    for section in ["settings", "versions"] if result.min_count else ["settings", "counts", "versions"]:
        rows: list[tuple[str, ...]] = [(name, _plain(value)) for name, value in result.run[section].items()]
        listings.append(Listing(section.capitalize(), ["name", "value"], rows, text_columns=2))
    return listings


def _plain(value: Any, longest: int = 300) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= longest else f"{text[:longest]}\N{HORIZONTAL ELLIPSIS} (see run.json)"
