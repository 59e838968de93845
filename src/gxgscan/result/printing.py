"""A result as the terminal and a notebook show it."""

from __future__ import annotations

import textwrap
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from gxgscan.result.findings import Finding
from gxgscan.result.rows import (
    combinations_of,
    is_proxy,
    leading_tested_rows,
    rows_of,
)
from gxgscan.result.summary import DOUBTED_HEADING, summarize
from gxgscan.result.words import (
    ABSENT,
    combination_label,
    format_count,
    format_number,
    format_p,
)

if TYPE_CHECKING:
    from gxgscan.result import Result


def as_text(result: Result) -> str:
    told = summarize(result)
    parts = [_wrapped(told.headline), *map(signal_as_text, told.interactions)]
    parts += [f"{DOUBTED_HEADING}:"] * bool(told.doubted) + list(map(signal_as_text, told.doubted))
    parts += [_wrapped(text) for text in [*told.found, told.searched, told.structure] if text]
    parts += [f"{title}:\n{table.to_string(index=False)}" for title, table in _tables(result).items()]
    return "\n\n".join(parts)


def signal_as_text(finding: Finding) -> str:
    heading, *lines = _tell_signal(finding)
    return "\n".join([heading, *(_wrapped(line, "  ") for line in lines)])


def as_html(result: Result) -> str:
    told = summarize(result)

    def signal(finding: Finding) -> str:
        heading, *lines = map(escape, _tell_signal(finding))
        return f"<p><b>{heading}</b><br>{' '.join(lines)}</p>"

    parts = [f"<h4>{escape(told.headline)}</h4>", *map(signal, told.interactions)]
    parts += [f"<h5>{DOUBTED_HEADING}</h5>"] * bool(told.doubted) + list(map(signal, told.doubted))
    parts += [
        f"<p>{escape(text)}</p>" for text in [*told.found, told.searched, told.structure, *told.meaning]
    ]
    for title, table in _tables(result).items():
        parts.append(f"<h5>{title}</h5>{table.to_html(index=False, border=0)}")
    # These classes stop a notebook from reading two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _tell_signal(finding: Finding) -> list[str]:
    """Return a signal's heading, and the sentences that go under it."""
    signal = finding.row["signal"]
    heading = finding.title if pd.isna(signal) else f"Signal {signal:.0f}: {finding.title}"
    lines = [f"{counts}."] if (counts := finding.counts()) else []
    lines.append(finding.evidence())
    if finding.verdict == "interaction":
        return [heading, *lines, *filter(None, [finding.remark])]
    return [f"{heading} is {finding.verdict}", finding.reason, *lines]


def _tables(result: Result) -> dict[str, pd.DataFrame]:
    """Return the tables that close a printed result, by title. Signals alone need none, as they are told."""
    leading = summary_table(result)
    if "signal" in leading and (leading["signal"] != ABSENT).all():
        leading = leading.head(0)
    tables = {
        "MDR's best model of each order, by balanced accuracy": mdr_table(result),
        "Leading rows": leading,
    }
    return {title: table for title, table in tables.items() if len(table)}


def summary_table(result: Result, limit: int = 10) -> pd.DataFrame:
    """Return the leading rows as text, each signal once. Columns with nothing to show are left out."""
    rows, alpha = leading_tested_rows(result, limit), result.record.alpha
    table = pd.DataFrame(
        {
            "signal": [format_count(number) for number in rows["signal"]],
            "verdict": rows["verdict"].fillna(ABSENT).tolist(),
            "combination": [combination_label(names) for names in combinations_of(rows)],
            "proxies": [format_count(count) for count in rows["proxies"]],
            **{name: [format_number(value) for value in rows[name]] for name in ["score", "gain"]},
            **{name: [format_p(p, alpha) for p in rows[name]] for name in ["p_study", "p_interaction_adj"]},
        },
        dtype=str,
    )
    return table.loc[:, (table != ABSENT).any()]


def mdr_table(result: Result) -> pd.DataFrame:
    """Return MDR's usual table as text: each order's best model. It is empty unless the search was MDR's."""
    record, rows = result.record, []
    models = record.best_models.get("mdr_by_order") or {} if record.score == "ba" else {}
    proxies, verdicts = is_proxy(result.table, result.signals), result.table["verdict"].fillna(ABSENT)
    for order, model in models.items():
        row = rows_of(result.table, tuple(model["features"])).iloc[0]
        rows.append(
            {
                "order": order,
                "model": combination_label(model["features"])
                + " (best)" * (model == record.best_models["mdr"]),
                "training accuracy": format_number(row["ba_train"]),
                "testing accuracy": format_number(row["ba_test"]),
                "consistency": f"{model['cvc']}/{record.folds}",
                "p_study": format_p(row["p_study"], record.alpha),
                "verdict": f"proxy of signal {row['signal']}"
                if proxies.at[row.name]
                else verdicts.at[row.name],
            }
        )
    return pd.DataFrame(rows, dtype=str)


def _wrapped(text: str, indent: str = "") -> str:
    """Break a paragraph into lines, but not within `p = 0.03` or an option's name."""
    joined = text.replace("p = ", "p\0=\0")
    lines = textwrap.fill(
        joined, 100, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    return lines.replace("\0", " ")
