"""A results paragraph, for a paper."""

from __future__ import annotations

import math
from collections.abc import Iterator

from gxgscan.plot.privacy import ProtectedResult
from gxgscan.plot.quantiles import Test, describe_tested, inflation, inflation_by_chance, tested_p
from gxgscan.result.findings import Finding, is_biased, signal_findings
from gxgscan.result.printing import mdr_table
from gxgscan.result.rows import FEATURE_COLUMNS, significant_alone, significant_rows
from gxgscan.result.study import (
    describe_power,
    describe_study,
    feature_noun,
    tests_interactions,
)
from gxgscan.result.words import ABSENT, counted, listed
from gxgscan.settings import FEWEST_PEOPLE

_TOLD_IN_FULL = 5
_FEWEST_FOR_INFLATION = 50
"""The median of fewer p-values varies too much to be worth stating."""


def results_paragraph(result: ProtectedResult) -> str:
    """Return a paragraph that states what the run found, for the results section of a paper."""
    sentences = [
        f"We searched {describe_study(result)}.",
        *_interactions(result),
        *_associations(result),
        _left_aside(result),
        describe_inflation(result),
    ]
    return " ".join(filter(None, sentences))


def describe_inflation(result: ProtectedResult) -> str:
    """Return a sentence on the inflation of the QQ plots, or nothing if they have few points."""
    said, is_high = [], False
    subjects: dict[Test, str] = {"interactions": "the interaction test", "features": "main effects"}
    for test, subject in subjects.items():
        if len(p := tested_p(result, test)) >= _FEWEST_FOR_INFLATION:
            lowest, highest = inflation_by_chance(len(p))
            chance = f"{lowest:.2f} to {highest:.2f} by chance"
            is_high |= round(inflation(p), 2) > round(highest, 2)
            said.append(
                f"{inflation(p):.2f} for {subject} ({describe_tested(result, test, len(p))}; {chance})"
            )
    if not said:
        return ""
    text = f"The inflation factor \N{GREEK SMALL LETTER LAMDA} was {listed(said)}."
    if is_high:
        text += (
            " A value above its range can come from true effects, from linkage disequilibrium or from a "
            "confounder."
        )
    if _expected_joint_cases(result) < 1:
        text += (
            " Most combinations have too few cases among their joint carriers for the interaction test's to "
            "be near 1, so only the upper end of its QQ plot shows its calibration."
        )
    return text


def _expected_joint_cases(result: ProtectedResult) -> float:
    """Return the cases or events that chance puts among the joint carriers of the QQ plot's median row."""
    record, rows = result.record, result.statistics if len(result.statistics) else result.calibration
    if not (cases := record.cases or record.events) or len(rows) < _FEWEST_FOR_INFLATION:
        return math.nan
    shares = result.features.set_index("feature")["carriers"] / record.samples
    of_rows = rows.filter(regex=FEATURE_COLUMNS).apply(lambda column: column.map(shares)).astype(float)
    return float(cases * of_rows.prod(axis="columns").median())


def _interactions(result: ProtectedResult) -> Iterator[str]:
    real, doubted = signal_findings(result, _TOLD_IN_FULL)
    significant = significant_rows(result)
    n_real = int((significant["verdict"] == "interaction").sum())
    if real:
        noun = "interaction" if n_real == 1 or "signal" not in result.table else "independent interaction"
        count = f"One {noun} was" if n_real == 1 else f"In all, {counted(n_real, noun)} were"
        strongest = f"; the {len(real)} strongest follow" * (len(real) < n_real)
        yield f"{count} significant after correction for the whole search{strongest}."
        yield from map(_tell, real)
        if is_biased(result.record):
            yield "Variants were chosen on the trait, so these effects are biased away from no effect."
    elif tests_interactions(result) or result.table["p_interaction_adj"].count():
        yield "No interaction was established after correction for the whole search."
        yield from describe_power(result)
    for each in doubted:
        yield f"The signal {each.label} was classed as {each.verdict}. {each.reason}"
    if (others := int(significant["signal"].count()) - n_real - len(doubted)) > 0:
        yield f"Another {counted(others, 'signal')} could also have other causes."


def _left_aside(result: ProtectedResult) -> str:
    """Say that features are left out, since one of them may have a finding that the paragraph lacks."""
    if not result.left_out:
        return ""
    return (
        f"This leaves aside {counted(result.left_out, feature_noun(result))} whose results, significant or "
        f"not, could reveal fewer than {result.min_count or FEWEST_PEOPLE} people."
    )


def _tell(finding: Finding) -> str:
    p = finding.corrected()
    estimate, counts = finding.estimate("of"), finding.counts()
    text = f"{finding.label} had an interaction {estimate}, with " if estimate else f"{finding.label} had "
    if estimate and not finding.is_product:
        p += " by the test of all cells"
    return f"{text}{p}{f'; {counts}' if counts else ''}."


def _associations(result: ProtectedResult) -> Iterator[str]:
    if alone := significant_alone(result):
        yield f"{listed(alone)} {'each ' * (len(alone) > 1)}had a significant main effect."
    for model in mdr_table(result).to_dict("records"):
        if (name := model["model"].removesuffix(" (best)")) != model["model"]:
            yield (
                f"MDR's best model was {name}, with a testing balanced accuracy of "
                f"{model['testing accuracy']} and a cross-validation consistency of {model['consistency']}."
            )
            if model["p_study"] != ABSENT:
                yield f"Its accuracy had a corrected p of {model['p_study']}."
