"""A result in plain words, for the terminal, the notebook and the report alike."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from gxgscan.result.rows import by_interest, combinations_of, leading_rows, significant_rows
from gxgscan.result.words import (
    ABSENT,
    combination_label,
    counted,
    format_number,
    format_p,
    listed,
    order_noun,
)
from gxgscan.settings import SIGNIFICANCE

if TYPE_CHECKING:
    from gxgscan.result import Result


_RUNNERS_UP = 3
_MANY_MAIN_EFFECTS = 5
_MOST_REASONS = 5
_LOW_CALL_RATE = 0.945
"""Below this, a call rate reads as less than 95%."""


@dataclass(frozen=True)
class Summary:
    """Whole sentences of plain text. Names in them are as the user typed them, not escaped."""

    headline: str
    searched: str
    found: list[str]
    meaning: list[str]


def summarize(result: Result) -> Summary:
    """Return what was searched, what was found, and what it means.

    The report shows this, so it states no score, cell or count of carriers. The only counts of people
    are the totals of samples, cases and controls.
    """
    significant = by_interest(significant_rows(result))
    if 1 / (result.record.n_permutations + 1) > SIGNIFICANCE:
        headline, found, meaning = _without_significance(result)
    elif significant.empty:
        headline, found, meaning = _nothing_found(result)
    else:
        headline = _headline(result, significant)
        found = [*_found_by_verdict(result, significant), *_found_alone(result)]
        meaning = _meaning(result, significant)
    return Summary(headline, _searched(result), [*found, *_low_call_rates(result)], meaning)


def summary_table(result: Result, limit: int = 10) -> pd.DataFrame:
    """Return the leading rows as text, verdict first. Columns with nothing to show are left out."""
    rows = _shown_rows(result, limit)
    table = pd.DataFrame(
        {
            "verdict": rows["verdict"].fillna(ABSENT).tolist(),
            "combination": [combination_label(names) for names in combinations_of(rows)],
            **{name: [format_number(value) for value in rows[name]] for name in ["score", "gain"]},
            **{name: [format_p(p) for p in rows[name]] for name in ["p_study", "p_interaction_adj"]},
        },
        dtype=str,
    )
    return table.loc[:, (table != ABSENT).any()]


def as_text(result: Result) -> str:
    told = summarize(result)
    paragraphs = [told.headline, told.searched, *told.found]
    table = [] if result.table.empty else [summary_table(result).to_string(index=False)]
    return "\n\n".join([*(textwrap.fill(paragraph, 100) for paragraph in paragraphs), *table])


def as_html(result: Result) -> str:
    told = summarize(result)
    paragraphs = "".join(f"<p>{escape(text)}</p>" for text in [told.searched, *told.found, *told.meaning])
    table = summary_table(result).to_html(index=False, border=0)
    # These classes stop a notebook from reading two dollar signs as mathematics.
    classes = "tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}"><h4>{escape(told.headline)}</h4>{paragraphs}{table}</div>'


def feature_noun(result: Result) -> str:
    """Return `gene`, `SNP`, or `feature` for a mixture."""
    kinds = set(result.features["kind"].unique()) - {"exposure"}
    return "gene" if kinds == {"gene"} else "SNP" if kinds == {"snp"} else "feature"


def covariates_used(result: Result) -> list[str]:
    dropped = set(result.excluded.loc[result.excluded["kind"] == "covariate", "id"])
    return [name for name in result.record.covariates if name not in dropped]


def describe_samples(result: Result) -> str:
    """Return a phrase such as `900 samples (300 cases, 600 controls)`."""
    record = result.record
    samples = counted(record.samples, "sample")
    if record.cases is None or record.controls is None:
        return samples
    return f"{samples} ({counted(record.cases, 'case')}, {counted(record.controls, 'control')})"


def describe_search(result: Result) -> str:
    """Return a phrase such as `190 pairs and 1,140 triples among 20 SNPs`."""
    noun, record = feature_noun(result), result.record
    sizes = [counted(count, order_noun(order, noun)) for order, count in result.record.searched.items()]
    features = counted(int((result.features["kind"] != "exposure").sum()), noun)
    if list(result.record.searched) == [1]:
        return sizes[0]
    if record.screen:
        features = f"the {record.screen:,} strongest of {features}"
    search = f"{listed(sizes, 6)} among {features}"
    if record.anchor:
        return f"{search}, each containing {listed(record.anchor, 5, 'or')}"
    if record.within_gene:
        return f"{search}, each within one gene"
    if record.between:
        return f"{search}, each joining two given sets"
    return f"{search}, from a given list" if record.combinations else search


def _searched(result: Result) -> str:
    record = result.record
    adjusted = f", adjusted for {listed(used)}" if (used := covariates_used(result)) else ""
    text = (
        f"Searched {describe_search(result)}, for association with {record.trait} "
        f"in {describe_samples(result)}{adjusted}."
    )
    if draws := record.n_permutations:
        text += f" P-values are corrected for the whole search with {counted(draws, 'permutation')}."
    if draws and (result.table["p_study"] < 1.5 / (draws + 1)).any():
        text += f" The smallest that these can give is {format_p(1 / (draws + 1))}."
    return text


def _shown_rows(result: Result, limit: int = 10) -> pd.DataFrame:
    """Return the leading rows that were tested, if any were, with only a few that are not significant."""
    rows = leading_rows(result, limit)
    if rows["p_study"].notna().any():
        rows = rows[rows["p_study"].notna()]
    chance = rows["verdict"] == "not-significant"
    return rows if chance.all() else rows[chance.cumsum() <= _RUNNERS_UP]


def _low_call_rates(result: Result) -> list[str]:
    """Name the features of the leading rows that lack many calls."""
    features = result.features.set_index("feature")
    # Format 1 has no call rates, but gives the number of samples behind each feature's own score.
    rates = features["call_rate"] if "call_rate" in features else features["n"] / result.record.samples
    leading = dict.fromkeys(name for names in combinations_of(_shown_rows(result)) for name in names)
    low = [
        f"{name} ({rate:.0%})" for name, rate in rates.reindex(list(leading)).items() if rate < _LOW_CALL_RATE
    ]
    if not low:
        return []
    return [
        f"Call rates are low for {listed(low)}. Results with {'it' if len(low) == 1 else 'them'} rest on "
        "the calls that were made, and can be an artefact of which calls are missing."
    ]


def _labels(rows: pd.DataFrame) -> list[str]:
    return [combination_label(names) for names in combinations_of(rows)]


def _without_significance(result: Result) -> tuple[str, list[str], list[str]]:
    best = result.table[result.table["rank"].eq(1).fillna(False)]
    found = [f"The highest score of each order: {listed(_labels(best), 6)}."] if len(best) else []
    draws = result.record.n_permutations
    cause = f"{counted(draws, 'permutation')} cannot reach p = 0.05" if draws else "no permutations were run"
    meaning = "Some combination always scores highest, even in pure noise. Run again with 1,000 permutations."
    return f"Scores only: {cause}", found, [meaning]


def _nothing_found(result: Result) -> tuple[str, list[str], list[str]]:
    best = leading_rows(result, 1).dropna(subset="p_study")
    found = [
        f"The best was {label}, with a corrected p of {format_p(p)}: a search of this size finds "
        f"one as good by chance in about {p:.0%} of studies."
        for label, p in zip(_labels(best), best["p_study"], strict=True)
    ]
    meaning = [
        "This does not show that there is no effect, only that none is large enough to stand out in this "
        "sample. gxgscan power tells which effects a study of this size can find."
    ]
    testable, pairs = result.record.testable_pairs, result.record.searched.get(2)
    if testable is not None and pairs and testable < pairs:
        meaning.append(f"Of the {pairs:,} pairs, {testable:,} had enough double carriers to be testable.")
    subject = "Nothing" if 1 in result.record.searched else "No combination"
    headline = f"{subject} is significant after correcting for the search"
    if pairs and testable == 0:
        headline = f"{subject} is significant, but no pair has enough double carriers to test an interaction"
    return headline, [*found, *_found_alone(result)], meaning


def _headline(result: Result, significant: pd.DataFrame) -> str:
    verdicts = significant["verdict"]
    interactions = _labels(significant[verdicts == "interaction"])
    if interactions:
        return f"{counted(len(interactions), 'interaction')} found: {listed(interactions, 2)}"
    if (significant["order"] == 1).all():
        singles = f"{counted(len(significant), feature_noun(result))} associated with the trait"
        return f"No interaction found; {singles}" if max(result.record.searched) > 1 else singles
    if verdicts.isin(["lower-order", "associated"]).all():
        return "No interaction found: lower-order effects explain every significant combination"
    return "Significant combinations, but none is shown to be an interaction"


def _found_by_verdict(result: Result, significant: pd.DataFrame) -> list[str]:
    verdicts = significant["verdict"].fillna("unresolved")
    interactions = significant[verdicts == "interaction"]
    found = [
        f"{label} is an interaction: it is associated with the trait (corrected p = {format_p(p)}), and "
        f"more strongly than its parts explain (corrected interaction p = {format_p(p_interaction)})."
        for label, p, p_interaction in zip(
            _labels(interactions.head(3)),
            interactions["p_study"],
            interactions["p_interaction_adj"],
            strict=False,
        )
    ]
    if len(interactions) > 3:
        found.append(f"Also interactions: {listed(_labels(interactions.iloc[3:]))}.")
    leads = {
        "linked": "Like an interaction, but so closely linked that one variant could fake it",
        "associated": "Associated on their own",
        "unresolved": "Significant, but not settled as either an interaction or the effect of its parts",
    }
    for verdict, lead in leads.items():
        if labels := _labels(significant[verdicts == verdict]):
            found.append(f"{lead}: {listed(labels, 3)}.")
    if explained := int((verdicts == "lower-order").sum()):
        found.append(
            f"Main effects or a smaller combination explain {explained:,} of the significant "
            "combinations kept."
        )
    return found


def _found_alone(result: Result) -> list[str]:
    """Name the hubs, and any other significant feature that has no row because order 1 was not searched."""
    hubs, found = result.record.hubs, []
    if hubs:
        subject = "is a hub: it is" if len(hubs) == 1 else "are hubs: each is"
        found.append(f"{listed(hubs)} {subject} significant on its own, which lifts all its combinations.")
    alone = result.features[result.features["p_adj"] <= SIGNIFICANCE].sort_values("score", ascending=False)
    others = alone.loc[~alone["feature"].isin(hubs), "feature"].tolist()
    if others and 1 not in result.record.searched:
        found.append(f"Significant alone, corrected for the single features only: {listed(others)}.")
    if len(alone) >= _MANY_MAIN_EFFECTS:
        found.append(
            f"{len(alone):,} of the {counted(len(result.features), feature_noun(result))} are significant "
            "alone. Differences in ancestry or batch can cause that: make sure that covariates, such as "
            "principal components, cover them."
        )
    return found


def _meaning(result: Result, significant: pd.DataFrame) -> list[str]:
    verdicts = set(significant["verdict"].fillna("unresolved"))
    noun, scale = feature_noun(result), result.record.family.outcome
    meanings = {
        "interaction": f"An interaction means that the effect of one {noun} on {scale} depends on another. "
        "That is statistics, not yet a mechanism: test it in a second cohort with gxgscan replicate.",
        "linked": f"Neighbouring {noun}s can together tag one untyped variant. Rule that out first.",
        "unresolved": "An unresolved combination is associated with the trait, but is not evidence of an "
        "interaction. A larger sample, or a second cohort, may settle it.",
        "lower-order": "A lower-order combination scores high only because of a part of it. "
        "Do not report it as an interaction.",
        "associated": f"A {noun} that is associated on its own needs no partner to explain its effect.",
    }
    return [text for verdict, text in meanings.items() if verdict in verdicts][:2]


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
