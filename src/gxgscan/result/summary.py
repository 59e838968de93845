"""A result in plain words, for the terminal, the notebook and the report alike."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from gxgscan.result.rows import combinations_of, is_significant, leading_rows, significant_rows
from gxgscan.result.words import (
    ABSENT,
    combination_label,
    counted,
    format_count,
    format_number,
    format_p,
    listed,
    order_noun,
)
from gxgscan.settings import SIGNIFICANCE

if TYPE_CHECKING:
    from gxgscan.result import Result


_RUNNERS_UP = 3
_TOLD_IN_FULL = 3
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
    significant = significant_rows(result)
    if len(significant):
        headline = _headline(result, significant)
        found = [
            *_found_interactions(result, significant),
            *_found_others(significant),
            *_found_alone(result),
        ]
        meaning = _meaning(result, significant)
    elif _can_reach_significance(result):
        headline, found, meaning = _nothing_found(result)
    elif tests_interactions(result):
        headline, found, meaning = _no_interaction(result)
    else:
        headline, found, meaning = _scores_only(result)
    if not result.record.is_complete:
        headline += " (the search is incomplete)"
        found.insert(
            0,
            "The search is incomplete: more combinations of one order came near significance than can be "
            "tested. Only the strongest were, so interactions may be missing. Prune features in LD, adjust "
            "for ancestry, or search fewer features.",
        )
    return Summary(headline, _searched(result), [*found, *_low_call_rates(result)], meaning)


def tests_interactions(result: Result) -> bool:
    """Return whether the run gave interaction verdicts that need no permutations. Format 1 did not."""
    return "signal" in result.table and result.record.follow_up and max(result.record.searched) > 1


def summary_table(result: Result, limit: int = 10) -> pd.DataFrame:
    """Return the leading rows as text, each signal once. Columns with nothing to show are left out."""
    rows = _shown_rows(result, limit)
    table = pd.DataFrame(
        {
            "signal": [format_count(number) for number in rows["signal"]],
            "verdict": rows["verdict"].fillna(ABSENT).tolist(),
            "combination": [combination_label(names) for names in combinations_of(rows)],
            "proxies": [format_count(count) for count in rows["proxies"]],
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
    if record.condition:
        adjusted += f", conditional on {listed(record.condition)}"
    text = (
        f"Searched {describe_search(result)}, for association with {record.trait} "
        f"in {describe_samples(result)}{adjusted}."
    )
    if draws := record.n_permutations:
        permutations = counted(draws, "permutation")
        text += f" The scores' p-values are corrected for the whole search with {permutations}."
    if draws and (result.table["p_study"] < 1.5 / (draws + 1)).any():
        text += f" The smallest that these can give is {format_p(1 / (draws + 1))}."
    if tests_interactions(result) and not _can_reach_significance(result):
        text += f" Only interactions were tested, and not the scores: {_too_few_draws(result)}."
    return text


def _can_reach_significance(result: Result) -> bool:
    return 1 / (result.record.n_permutations + 1) <= SIGNIFICANCE


def _too_few_draws(result: Result) -> str:
    draws = result.record.n_permutations
    return f"{counted(draws, 'permutation')} cannot reach p = 0.05" if draws else "no permutations were run"


def _shown_rows(result: Result, limit: int = 10) -> pd.DataFrame:
    """Return the leading rows that were tested, if any were, with only a few that are not significant."""
    rows = leading_rows(result, limit)
    if rows["p_study"].notna().any():
        rows = rows[rows["p_study"].notna() | rows["signal"].notna()]
    chance = ~is_significant(rows)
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


def _scores_only(result: Result) -> tuple[str, list[str], list[str]]:
    best = result.table[result.table["rank"].eq(1).fillna(False)]
    found = [f"The highest score of each order: {listed(_labels(best), 6)}."] if len(best) else []
    meaning = "Some combination always scores highest, even in pure noise. Run again with 1,000 permutations."
    return f"Scores only: {_too_few_draws(result)}", found, [meaning]


def _no_interaction(result: Result) -> tuple[str, list[str], list[str]]:
    """Tell of a run in which no interaction passed, and whose scores could not be tested."""
    tested = result.table[result.table["order"] > 1].dropna(subset="p_interaction_adj")
    best = tested.sort_values(["p_interaction_adj", "p_interaction"], kind="stable").head(1)
    found = [
        f"Of the rows kept, {label} came nearest, with a corrected interaction p of {format_p(p)}."
        for label, p in zip(_labels(best), best["p_interaction_adj"], strict=True)
    ]
    headline = "No interaction is significant after correcting for the search"
    if result.record.searched.get(2) and result.record.testable_pairs == 0:
        headline = "No interaction is significant, but no pair has enough double carriers to test one"
    return headline, [*found, *_scores_only(result)[1]], _nothing_found(result)[2]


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
    if signals := int(significant["signal"].count()):
        return f"No interaction shown: {counted(signals, 'signal')} may have another cause"
    if (significant["order"] == 1).all():
        singles = f"{counted(len(significant), feature_noun(result))} associated with the trait"
        return f"No interaction found; {singles}" if max(result.record.searched) > 1 else singles
    if verdicts.isin(["lower-order", "associated"]).all():
        return "No interaction found: lower-order effects explain every significant combination"
    return "Significant combinations, but none is shown to be an interaction"


def _with_proxies(rows: pd.DataFrame) -> list[str]:
    """Return the rows' labels, each with the number of its proxies if it has any."""
    return [
        f"{label} (with {counted(int(proxies), 'proxy', 'proxies')})" if proxies > 0 else label
        for label, proxies in zip(_labels(rows), rows["proxies"], strict=True)
    ]


def _found_interactions(result: Result, significant: pd.DataFrame) -> list[str]:
    interactions, found = significant[significant["verdict"] == "interaction"], []
    labels = _with_proxies(interactions)
    for label, row in zip(labels, interactions.head(_TOLD_IN_FULL).to_dict("records"), strict=False):
        subject = label if pd.isna(row["signal"]) else f"Signal {row['signal']:.0f}, {label},"
        text = (
            f"{subject} is an interaction: its parts do not explain it "
            f"(corrected interaction p = {format_p(row['p_interaction_adj'])})."
        )
        if row["p_study"] <= SIGNIFICANCE:
            text += f" Its score is significant too (corrected p = {format_p(row['p_study'])})."
        found.append(text)
    if others := labels[_TOLD_IN_FULL:]:
        found.append(f"Also interactions: {listed(others)}.")
    if (significant["proxies"] > 0).any():
        found.append(
            "A proxy is a significant combination that its signal's lead explains, as through linkage "
            "disequilibrium. It is no further finding, but may be the causal one."
        )
    if "signal" not in result.table and len(labels) > 1:
        found.append(
            "This run is from before rows were grouped into signals, so these are counts of rows, and "
            "several may show one interaction."
        )
    return found


def _found_others(significant: pd.DataFrame) -> list[str]:
    verdicts, is_signal = significant["verdict"].fillna("unresolved"), significant["signal"].notna()
    groups = {
        "Like an interaction, but so closely linked that one variant could fake it": verdicts == "linked",
        "Like an interaction, but resting on a few people": (verdicts == "unresolved") & is_signal,
        "Associated on their own": verdicts == "associated",
        "Significant, but not settled as either an interaction or the effect of its parts": (
            (verdicts == "unresolved") & ~is_signal
        ),
    }
    found = [
        f"{opening}: {listed(_with_proxies(significant[rows]), 3)}."
        for opening, rows in groups.items()
        if rows.any()
    ]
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
        "unresolved": "An unresolved combination is not evidence of an interaction. "
        "A larger sample, or a second cohort, may settle it.",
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
