"""A run's design in words: its samples, what it searched, how it was tested, and its power."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from gxgscan.result.detectable import detectable_effect
from gxgscan.result.words import (
    counted,
    format_number,
    format_p,
    listed,
    order_noun,
)

if TYPE_CHECKING:
    from gxgscan.result import Result


def tests_interactions(result: Result) -> bool:
    """Return whether the run gave interaction verdicts that need no permutations. Format 1 did not."""
    return "signal" in result.table and result.record.follow_up and max(result.record.searched) > 1


def can_reach_significance(result: Result) -> bool:
    """Return whether the run has enough draws for a score to be significant."""
    record = result.record
    return bool(record.sampled_shares) or 1 / (record.n_permutations + 1) <= record.alpha


def why_draws_are_too_few(result: Result) -> str:
    draws, alpha = result.record.n_permutations, result.record.alpha
    return (
        f"{counted(draws, 'permutation')} cannot reach p = {alpha:g}" if draws else "no permutations were run"
    )


def feature_noun(result: Result) -> str:
    """Return `gene`, `burden`, `SNP`, `pathway`, or `feature` for a mixture."""
    kinds = set(result.features["kind"].unique()) - {"exposure"}
    return _kind_nouns(result).get(kinds.pop(), "feature") if len(kinds) == 1 else "feature"


def _kind_nouns(result: Result) -> dict[str, str]:
    """Under several masks or limits, a gene has more than one burden."""
    return {
        "gene": "burden" if "burden_of" in result.features else "gene",
        "snp": "SNP",
        "pathway": "pathway",
    }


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


def describe_study(result: Result) -> str:
    """Return a phrase that names the search, the trait, the samples and the covariates."""
    record = result.record
    text = f"{describe_search(result)}, for association with {record.trait} in {describe_samples(result)}"
    if used := covariates_used(result):
        text += f", adjusted for {listed(used)}"
    return f"{text}, conditional on {listed(record.condition)}" if record.condition else text


def describe_share(share: float, order: int) -> str:
    """Return a phrase such as `1 pair in 800`, for the share of a search that sampled draws scanned."""
    return f"1 {order_noun(order, 'feature')} in {format_number(1 / share, 2).removesuffix('.0')}"


def describe_design(result: Result) -> str:
    """Return the sentences that say what was searched, in whom, and how it was corrected."""
    record = result.record
    text = f"Searched {describe_study(result)}."
    if tests_interactions(result) or record.n_permutations:
        text += (
            f" A corrected p allows for this whole search, and is significant at {record.alpha:g} or below."
        )
    if tests_interactions(result) and not can_reach_significance(result):
        return f"{text} Only interactions were tested, and not the scores: {why_draws_are_too_few(result)}."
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


def describe_power(result: Result) -> list[str]:
    """Return a sentence on the smallest interaction that the run could have found, if it can be told."""
    record, family = result.record, result.record.family
    # `min_count` can withhold the number of cases, which this would give away.
    if family.is_ratio and not (record.cases or record.events):
        return []
    if not (found := detectable_effect(result)):
        return []
    if math.isinf(found.best):
        return ["Too few samples carry the features together to show an interaction of any plausible size."]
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
        return [f"{text}. A typical {noun} has too few joint carriers to show one of any plausible size."]
    return [f"{text}, and of {typical} in a typical {noun}."]
