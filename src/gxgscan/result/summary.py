"""A result in plain words, for the terminal, the notebook and the report alike."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Collection
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from gxgscan.result.call_rates import RATES, unequal_call_rates
from gxgscan.result.detectable import detectable_effect
from gxgscan.result.findings import BIAS_WARNING, Finding, is_biased, signal_findings
from gxgscan.result.rows import (
    combinations_of,
    is_proxy,
    leading_rows,
    own_p,
    rows_of,
    significant_hubs,
    significant_rows,
)
from gxgscan.result.words import (
    ABSENT,
    combination_label,
    counted,
    format_count,
    format_number,
    format_p,
    listed,
    order_noun,
    p_equals,
)
from gxgscan.settings import FEWEST_PEOPLE

if TYPE_CHECKING:
    from gxgscan.result import Result


PRINTED_SIGNALS = 20
DOUBTED_HEADING = "Not shown to be interactions"
_MANY_MAIN_EFFECTS = 5
_MOST_REASONS = 5
_LOW_CALL_RATE = 0.945
"""Below this, a call rate reads as less than 95%."""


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
    elif _can_reach_significance(result):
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
    found += describe_call_rates(result, notable | set(significant_alone(result))) + _low_call_rates(result)
    structure = " ".join(result.record.structure.get("sentences", []))
    return Summary(headline, interactions, doubted, found, _searched(result), structure, meaning)


def tests_interactions(result: Result) -> bool:
    """Return whether the run gave interaction verdicts that need no permutations. Format 1 did not."""
    return "signal" in result.table and result.record.follow_up and max(result.record.searched) > 1


def summary_table(result: Result, limit: int = 10) -> pd.DataFrame:
    """Return the leading rows as text, each signal once. Columns with nothing to show are left out."""
    rows, alpha = _shown_rows(result, limit), result.record.alpha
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
                "verdict": f"proxy of signal {row['signal']}"
                if proxies.at[row.name]
                else verdicts.at[row.name],
                "training accuracy": format_number(row["ba_train"]),
                "testing accuracy": format_number(row["ba_test"]),
                "consistency": f"{model['cvc']}/{record.folds}",
                "p_study": format_p(row["p_study"], record.alpha),
            }
        )
    return pd.DataFrame(rows, dtype=str)


def tell_signal(finding: Finding) -> list[str]:
    """Return a signal's heading, and the sentences that go under it."""
    signal = finding.row["signal"]
    heading = finding.title if pd.isna(signal) else f"Signal {signal:.0f}: {finding.title}"
    lines = [f"{counts}."] if (counts := finding.counts()) else []
    lines.append(finding.evidence())
    if finding.verdict == "interaction":
        return [heading, *lines, *filter(None, [pattern_note(finding)])]
    return [f"{heading} is {finding.verdict}", finding.reason, *lines]


def pattern_note(finding: Finding) -> str:
    """Warn if the effect size, which measures the product of the levels, is not what was found."""
    if finding.is_product:
        return ""
    return "No single effect size describes its pattern well, so read its cells."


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


def _wrapped(text: str, indent: str = "") -> str:
    """Break a paragraph into lines, but not within `p = 0.03` or an option's name."""
    joined = text.replace("p = ", "p\0=\0")
    lines = textwrap.fill(
        joined, 100, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    return lines.replace("\0", " ")


def as_text(result: Result) -> str:
    told = summarize(result)

    def signal(finding: Finding) -> str:
        heading, *lines = tell_signal(finding)
        return "\n".join([heading, *(_wrapped(line, "  ") for line in lines)])

    parts = [_wrapped(told.headline), *map(signal, told.interactions)]
    parts += [f"{DOUBTED_HEADING}:"] * bool(told.doubted) + list(map(signal, told.doubted))
    parts += [_wrapped(text) for text in [*told.found, told.searched, told.structure] if text]
    parts += [f"{title}:\n{table.to_string(index=False)}" for title, table in _tables(result).items()]
    return "\n\n".join(parts)


def as_html(result: Result) -> str:
    told = summarize(result)

    def signal(finding: Finding) -> str:
        heading, *lines = map(escape, tell_signal(finding))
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


def feature_noun(result: Result) -> str:
    """Return `gene`, `burden`, `SNP`, `pathway`, or `feature` for a mixture."""
    kinds = set(result.features["kind"].unique()) - {"exposure"}
    return _kind_nouns(result).get(kinds.pop(), "feature") if len(kinds) == 1 else "feature"


def _kind_nouns(result: Result) -> dict[str, str]:
    """Under several masks or limits, a gene has more than one burden."""
    return {"gene": "burden" if "overlap" in result.features else "gene", "snp": "SNP", "pathway": "pathway"}


def covariates_used(result: Result) -> list[str]:
    dropped = set(result.excluded.loc[result.excluded["kind"] == "covariate", "id"])
    return [name for name in result.record.covariates if name not in dropped]


def describe_samples(result: Result) -> str:
    """Return a phrase such as `900 samples (300 cases, 600 controls)`."""
    record = result.record
    samples = counted(record.samples, "sample")
    if record.events is not None:
        return f"{samples} ({counted(record.events, 'event')})"
    if record.cases is None or record.controls is None:
        return samples
    return f"{samples} ({counted(record.cases, 'case')}, {counted(record.controls, 'control')})"


def describe_search(result: Result) -> str:
    """Return a phrase such as `190 pairs and 1,140 triples among 20 SNPs`."""
    noun, record = feature_noun(result), result.record
    sizes = [counted(count, order_noun(order, noun)) for order, count in result.record.searched.items()]
    kinds = result.features["kind"].value_counts()
    features = listed(
        [counted(int(kinds[kind]), name) for kind, name in _kind_nouns(result).items() if kind in kinds]
    )
    if list(result.record.searched) == [1]:
        return sizes[0]
    if record.screen:
        features = f"the {record.screen:,} strongest of {features}"
    search = f"{listed(sizes, 6)} among {features}"
    if record.exposure:
        anchors = [name for name in record.anchor or () if name != record.exposure]
        return f"{search}, each joining {listed(anchors, 5, 'or') or 'one of them'} with {record.exposure}"
    if record.anchor:
        return f"{search}, each containing {listed(record.anchor, 5, 'or')}"
    if record.within_gene:
        return f"{search}, each within one gene"
    if record.between:
        return f"{search}, each joining two given sets"
    return f"{search}, from a given list" if record.combinations else search


def describe_share(share: float, order: int) -> str:
    """Return a phrase such as `1 pair in 800`, for the share of a search that sampled draws scanned."""
    return f"1 {order_noun(order, 'feature')} in {format_number(1 / share, 2).removesuffix('.0')}"


def describe_power(result: Result) -> list[str]:
    """Return a sentence on the smallest interaction that the run could have found, if it can be told."""
    record, family = result.record, result.record.family
    # `min_count` can withhold the number of cases, which this would give away.
    if family.is_ratio and not (record.cases or record.events):
        return []
    if not (found := detectable_effect(result)):
        return []
    if math.isinf(found.best):
        return [
            "Too few samples carry its features together for it to find an interaction of any plausible size."
        ]
    best, typical = (
        format_number(math.exp(beta) if family.is_ratio else beta, 2) for beta in (found.best, found.typical)
    )
    effect = f"{family.effect_name} of {best}" if family.is_ratio else f"of {best} standard deviations"
    steps = ["per allele"] * bool((result.features["kind"] == "snp").any())
    steps += [f"per standard deviation of {record.exposure}"] * record.has_continuous_exposure
    noun = order_noun(found.order, "feature")
    text = " ".join(filter(None, [f"The study had 80% power to find an interaction {effect}", listed(steps)]))
    if best == typical:
        return [f"{text}."]
    text += f" in its commonest {noun}"
    if math.isinf(found.typical):
        return [f"{text}, and none of any plausible size in a typical {noun}."]
    return [f"{text}, and of {typical} in a typical {noun}."]


def _searched(result: Result) -> str:
    record = result.record
    adjusted = f", adjusted for {listed(used)}" if (used := covariates_used(result)) else ""
    if record.condition:
        adjusted += f", conditional on {listed(record.condition)}"
    text = (
        f"Searched {describe_search(result)}, for association with {record.trait} "
        f"in {describe_samples(result)}{adjusted}."
    )
    if tests_interactions(result) or record.n_permutations:
        text += (
            f" A corrected p allows for this whole search, and is significant at {record.alpha:g} or below."
        )
    if tests_interactions(result) and not _can_reach_significance(result):
        return f"{text} Only interactions were tested, and not the scores: {_too_few_draws(result)}."
    return " ".join([text, *_draws(result)])


def _draws(result: Result) -> list[str]:
    """Say how the scores were tested: by complete draws, or by sampled ones."""
    record, draws = result.record, result.record.n_permutations
    if not draws:
        return []
    if not record.sampled_shares:
        text = f"Scores were tested against {counted(draws, 'complete null draw')}"
        is_at_floor = (result.table["p_study"] < 1.5 / (draws + 1)).any()
        return [text + f", which give no p below {format_p(1 / (draws + 1))}" * bool(is_at_floor) + "."]
    shares = [describe_share(share, order) for order, share in record.sampled_shares.items() if share < 1]
    how = ", ".join([*shares, "with a fitted tail"])
    said = [f"Scores were tested against {counted(draws, 'sampled null draw')} ({how})."]
    if record.sampling_doubt:
        said.append(
            f"That tail has not been verified for this search, because {record.sampling_doubt}; "
            "--null complete is exact."
        )
    return said


def _can_reach_significance(result: Result) -> bool:
    record = result.record
    return bool(record.sampled_shares) or 1 / (record.n_permutations + 1) <= record.alpha


def _too_few_draws(result: Result) -> str:
    draws, alpha = result.record.n_permutations, result.record.alpha
    return (
        f"{counted(draws, 'permutation')} cannot reach p = {alpha:g}" if draws else "no permutations were run"
    )


def _shown_rows(result: Result, limit: int = 10) -> pd.DataFrame:
    """Return the leading rows that were tested, if any were."""
    rows = leading_rows(result, limit)
    return rows[rows["p_study"].notna() | rows["signal"].notna()] if rows["p_study"].notna().any() else rows


def describe_call_rates(result: Result, names: Collection[str]) -> list[str]:
    """Return a warning if any of these features is called unequally in cases and controls."""
    if RATES[0] in result.features:  # A protected result has them ready.
        rates = result.features.set_index("feature")[RATES].dropna()
    else:
        rates = unequal_call_rates(result.variants, names, result.record, FEWEST_PEOPLE)
    told = [
        f"{name} (about {cases:.0%} and {controls:.0%})"
        for name, cases, controls in rates[rates.index.isin(names)].itertuples()
    ]
    if not told:
        return []
    return [f"Call rates differ between cases and controls for {listed(told)}. That can fake a signal."]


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
    enough = counted(max(1000, math.ceil(10 / result.record.alpha)), "permutation")
    meaning = f"Some combination always scores highest, even in pure noise. Run again with {enough}."
    return f"Scores only: {_too_few_draws(result)}", found, [meaning]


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
    return "Significant combinations, but none is shown to be an interaction"


def _about_signals(result: Result, significant: pd.DataFrame, told: list[Finding]) -> list[str]:
    """Return what applies to the signals together. `told` are those that are told one by one."""
    is_signal = significant["signal"].notna() | significant["verdict"].isin(["interaction", "linked"])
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
    if result.gene_pairs.empty:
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
            f"{counted(explained, 'combination')} kept {'is' if explained == 1 else 'are'} associated with "
            "the trait only through main effects or a smaller combination."
        )
    return found


def significant_alone(result: Result) -> list[str]:
    """Return the features that are significant on their own, the strongest first."""
    is_alone = own_p(result).to_numpy() <= result.record.alpha
    return result.features[is_alone].sort_values("score", ascending=False, kind="stable")["feature"].tolist()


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
    meanings = {
        "interaction": f"An interaction means that the effect of one {noun} on {scale} depends on another. "
        "That is statistics, not yet a mechanism: test it in a second cohort with gxgscan replicate.",
        "scale-dependent": "A scale-dependent signal is an interaction on one scale only. If you chose that "
        "scale beforehand, give it as --scale.",
        "confounded": "A confounded signal would fool a plain test, but has another cause.",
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
