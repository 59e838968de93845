"""The answer: what a run found and what that means, for the terminal, the notebook and the report alike."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from gxgscan.result.call_rates import describe_call_rates, describe_low_call_rates
from gxgscan.result.findings import BIAS_WARNING, Finding, is_biased, signal_findings
from gxgscan.result.rows import (
    combinations_of,
    is_finding,
    leading_rows,
    significant_alone,
    significant_hubs,
    significant_rows,
)
from gxgscan.result.study import (
    can_reach_significance,
    describe_design,
    describe_power,
    feature_noun,
    tests_interactions,
    why_draws_are_too_few,
)
from gxgscan.result.words import (
    combination_label,
    counted,
    format_p,
    listed,
    p_equals,
)

if TYPE_CHECKING:
    from gxgscan.result import Result


PRINTED_SIGNALS = 20
DOUBTED_HEADING = "Not shown to be interactions"
_MANY_MAIN_EFFECTS = 5


@dataclass(frozen=True)
class Summary:
    """Whole sentences of plain text. Names in them are as the user typed them, not escaped."""

    headline: str
    interactions: list[Finding]
    doubted: list[Finding]
    """The signals that may have another cause."""
    found: list[str]
    """All else that was found."""
    searched: str
    structure: str
    meaning: list[str]


def summarize(result: Result, limit: int = PRINTED_SIGNALS) -> Summary:
    """Return what was found, what was searched, and what it means, with at most `limit` signals of each kind.

    The report gives this a protected result, so it states only what `result` holds.
    """
    significant = significant_rows(result)
    interactions, doubted = signal_findings(result, limit)
    if len(significant):
        headline, meaning = _headline(result, significant), _meaning(result, significant)
        found = [*_about_signals(result, significant, interactions + doubted), *_found_others(significant)]
        found += _found_alone(result)
    elif can_reach_significance(result):
        headline, found, meaning = _nothing_found(result)
    elif tests_interactions(result):
        headline, found, meaning = _no_interaction(result)
    else:
        headline, found, meaning = _scores_only(result)
    found = [*_gene_pairs(result), *found, *([] if interactions else describe_power(result))]
    if not result.record.is_complete:
        headline += " (the search is incomplete)"
        found.insert(
            0,
            "The search is incomplete: more combinations of one order came near significance than can be "
            "tested. Only the strongest were, so interactions may be missing. Prune features in LD, adjust "
            "for ancestry, or search fewer features.",
        )
    notable = {name for each in interactions + doubted for name in each.names}
    found += describe_call_rates(result, notable | set(significant_alone(result))) + describe_low_call_rates(
        result
    )
    structure = " ".join(result.record.structure.get("sentences", []))
    return Summary(headline, interactions, doubted, found, describe_design(result), structure, meaning)


def _labels(rows: pd.DataFrame) -> list[str]:
    return [combination_label(names) for names in combinations_of(rows)]


def _scores_only(result: Result) -> tuple[str, list[str], list[str]]:
    best = result.table[result.table["rank"].eq(1).fillna(False)]
    found = [f"The highest score of each order: {listed(_labels(best), 6)}."] if len(best) else []
    enough = counted(max(1000, math.ceil(10 / result.record.alpha)), "permutation")
    meaning = f"Some combination always scores highest, even in pure noise. Run again with {enough}."
    return f"Scores only: {why_draws_are_too_few(result)}", found, [meaning]


def _no_interaction(result: Result) -> tuple[str, list[str], list[str]]:
    """Tell of a run in which no interaction passed, and whose scores could not be tested."""
    tested = result.table[result.table["order"] > 1].dropna(subset="p_interaction_adj")
    best = tested.sort_values(["p_interaction_adj", "p_interaction"], kind="stable").head(1)
    found = [
        f"Of the rows kept, {label} came nearest, with a corrected interaction p of "
        f"{format_p(p, result.record.alpha)}."
        for label, p in zip(_labels(best), best["p_interaction_adj"], strict=True)
    ]
    headline = "No interaction is significant after correcting for the search"
    if result.record.searched.get(2) and result.record.testable_pairs == 0:
        headline = "No interaction is significant, but no pair has enough double carriers to test one"
    return headline, [*found, *_scores_only(result)[1]], _nothing_found(result)[2]


def _nothing_found(result: Result) -> tuple[str, list[str], list[str]]:
    best = leading_rows(result, 1).dropna(subset="p_study")
    found = [
        f"The best score was that of {label}, with a corrected p of {format_p(p, result.record.alpha)}: a "
        f"search of this size finds one as good by chance in about {p:.0%} of studies."
        for label, p in zip(_labels(best), best["p_study"], strict=True)
    ]
    meaning = [
        "This does not show that there is no effect, only that none is large enough to stand out in this "
        "sample."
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
    return "No interaction established, though some combinations are associated with the trait"


def _about_signals(result: Result, significant: pd.DataFrame, told: list[Finding]) -> list[str]:
    """Return what applies to the signals together. `told` are those that are told one by one."""
    is_signal = is_finding(significant)
    found = [BIAS_WARNING] * (is_biased(result.record) and bool(told))
    if others := int(is_signal.sum()) - len(told):
        found.append(f"{'signals' if len(result.signals) else 'results'}.tsv has {others:,} more.")
    if (significant["proxies"] > 0).any():
        found.append(
            "A proxy is a significant combination that its signal's lead explains, as through linkage "
            "disequilibrium. It is no further finding, but may be the causal one."
        )
    if "signal" not in result.table and len(told) > 1:
        found.append(
            "This run is from before rows were grouped into signals, so these are counts of rows, and "
            "several may show one interaction."
        )
    return found


def _gene_pairs(result: Result) -> list[str]:
    if "p_adj" not in result.gene_pairs:
        return []
    pairs, alpha = result.gene_pairs, result.record.alpha
    passed = pairs.loc[pairs["p_adj"] <= alpha, ["gene_1", "gene_2", "p_adj", "verdict"]]
    named = [
        f"{combination_label(genes)} ({p_equals(p, alpha)}, {verdict})"
        for *genes, p, verdict in passed.itertuples(index=False)
    ]
    if not named:
        return ["No pair of genes is significant, after correcting for the pairs of genes."]
    return [f"Significant pairs of genes, after correcting for the pairs of genes: {listed(named)}."]


def _found_others(significant: pd.DataFrame) -> list[str]:
    verdicts = significant["verdict"].fillna("unresolved")
    groups = {
        "Associated on their own": verdicts == "associated",
        "Associated, but not settled as either an interaction or the effect of its parts": (
            (verdicts == "unresolved") & significant["signal"].isna()
        ),
    }
    found = [
        f"{opening}: {listed(_labels(significant[rows]), 3)}."
        for opening, rows in groups.items()
        if rows.any()
    ]
    if explained := int((verdicts == "lower-order").sum()):
        found.append(
            f"At least {counted(explained, 'combination')} {'is' if explained == 1 else 'are'} associated "
            "with the trait only through main effects or a smaller combination."
        )
    return found


def _found_alone(result: Result) -> list[str]:
    """Name the hubs, and any other significant feature that has no row because order 1 was not searched."""
    hubs, alone, found = significant_hubs(result), significant_alone(result), []
    if hubs:
        subject = "is a hub: it is" if len(hubs) == 1 else "are hubs: each is"
        found.append(f"{listed(hubs)} {subject} significant on its own, which lifts all its combinations.")
    others = [name for name in alone if name not in hubs]
    if others and 1 not in result.record.searched:
        opening = "Also significant" if hubs else "Significant"
        found.append(f"{opening} in a test of single features: {listed(others, 3 if hubs else 5)}.")
    if len(alone) >= _MANY_MAIN_EFFECTS:
        found.append(
            f"In all, {len(alone):,} of the {counted(len(result.features), feature_noun(result))} are "
            "significant alone. Linkage disequilibrium can cause that, and so can ancestry or batches."
        )
    return [" ".join(found)] if found else []


def _meaning(result: Result, significant: pd.DataFrame) -> list[str]:
    verdicts = set(significant["verdict"].fillna("unresolved"))
    noun, scale = feature_noun(result), result.record.family.outcome
    other = result.record.exposure or "another"
    meanings = {
        "interaction": f"An interaction means that the effect of one {noun} on {scale} depends on {other}. "
        "That is statistics, not yet a mechanism: test it in a second cohort with gxgscan replicate.",
        "scale-dependent": "A scale-dependent signal is an interaction on one scale only. If you chose that "
        "scale beforehand, give it as --scale.",
        "confounded": "A confounded signal would fool an unadjusted test, but has another cause.",
        "linked": f"Neighbouring {noun}s can together tag one untyped variant. Rule that out first.",
        "unresolved": "An unresolved combination is not evidence of an interaction. "
        "A larger sample, or a second cohort, may settle it.",
        "lower-order": "A lower-order combination scores high only because of a part of it. "
        "Do not report it as an interaction.",
        "associated": f"A {noun} that is associated on its own needs no partner to explain its effect.",
    }
    return [text for verdict, text in meanings.items() if verdict in verdicts][:2]
