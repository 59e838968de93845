"""A combination's carriers and effect size, as the answer, the report's cards and a paper state them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import pandas as pd

from gxgscan.result.rows import (
    VERDICTS,
    Names,
    carry_all,
    combinations_of,
    distinct_rows,
    is_finding,
    places_of,
    significant_rows,
)
from gxgscan.result.words import (
    AT_MOST,
    combination_label,
    counted,
    format_interval,
    format_p,
    listed,
    p_equals,
)
from gxgscan.settings import SMALLEST_P, Z_95

if TYPE_CHECKING:
    from gxgscan.result import Record, Result

_DISAGREEMENT = 1.5
"""A reader will notice if a p-value stands for this many times the standard errors that the interval does."""
BIAS_WARNING = (
    "Each gene's variants were chosen on the trait, so effect sizes are biased away from no effect, and "
    "their intervals are too narrow. Estimate them in a second cohort, with gxgscan replicate."
)


@dataclass(frozen=True)
class Finding:
    """One row of a result, with what a reader wants to know of it. A number that is not known is NaN."""

    names: Names
    row: dict[Any, Any]
    """Its columns of `distinct_rows`."""
    effect: dict[Any, Any]
    """Its columns of `effects`."""
    verdict: str
    """Empty if the row has none."""
    reason: str
    carriers: float
    """The samples that carry every feature."""
    cases: float
    """Those of them that are cases, or had the event."""
    carried: str
    """What they have in common, such as `carried both`."""
    per: str
    """The step that the effect belongs to, such as `per allele of each`. It is empty for carriers."""
    is_rounded: bool
    record: Record

    @property
    def label(self) -> str:
        return combination_label(self.names)

    @property
    def title(self) -> str:
        """The label, with the number of proxies if there are any."""
        proxies = self.row["proxies"]
        return self.label + (f" (with {counted(int(proxies), 'proxy', 'proxies')})" if proxies > 0 else "")

    @property
    def p(self) -> str:
        """The interaction test's corrected p-value. The report sometimes has only a bound of it."""
        bound = AT_MOST if self.row.get("p_is_bound") else ""
        return bound + format_p(self.row["p_interaction_adj"], self.record.alpha)

    def corrected(self) -> str:
        """Return a phrase such as `corrected p = 0.003`, or nothing if the row was not tested."""
        if pd.isna(p := self.row["p_interaction_adj"]):
            return ""
        return (
            f"corrected p {self.p}"
            if self.row.get("p_is_bound")
            else f"corrected {p_equals(p, self.record.alpha)}"
        )

    @property
    def size(self) -> tuple[float, float, float]:
        """The odds ratio, difference or hazard ratio, and the limits of its 95% interval."""
        numbers = self.row | self.effect
        limits = (numbers.get(name, math.nan) for name in ("beta", "se", "beta_lower", "beta_upper"))
        return effect_size(self.record, *limits)

    @property
    def is_product(self) -> bool:
        """Whether the product of the levels, which `size` measures, is the stronger of the two tests."""
        return not self.row.get("p_cells", math.nan) < self.row.get("p_product", math.nan)

    @property
    def has_joint_carriers(self) -> bool:
        """Whether each feature has carriers. An exposure has none, unless it has just two values."""
        exposure = self.record.exposure
        return exposure not in self.names or _is_two_valued(self.record, str(exposure))

    @property
    def remark(self) -> str:
        """A sentence on how to read an interaction's `size`, if it needs one."""
        beta, se = ((self.row | self.effect).get(name, math.nan) for name in ("beta", "se"))
        if pd.isna(self.size[0]) and not pd.isna(beta):
            return "Cells with only one outcome leave its effect size without bounds, so read its cells."
        if not self.has_joint_carriers and not self.record.has_continuous_exposure and pd.isna(beta):
            exposure = self.record.exposure
            return f"{exposure} has more than two categories, and so no single effect size: read its cells."
        if not self.is_product:
            return "No single effect size describes its pattern well, so read its cells."
        if math.isinf(self.effect.get("beta_upper", 0) - self.effect.get("beta_lower", 0)):
            return "A cell with only one outcome leaves its interval open on one side."
        z_of_test = -NormalDist().inv_cdf(min(max(SMALLEST_P, self.row["p_interaction"]), 1) / 2)
        if set(self.record.adjusted_for) - set(self.names) and z_of_test * se > _DISAGREEMENT * abs(beta):
            return "Its p is smaller than its interval suggests: only the test allows for other main effects."
        return ""

    def counts(self) -> str:
        """Return a phrase such as `179 samples carried both (154 cases, 25 controls)`, or nothing."""
        if pd.isna(self.carriers):
            return ""
        if not self.carriers:
            return f"No sample {self.carried}"
        text = f"{counted(int(self.carriers), 'sample')} {self.carried}"
        if pd.isna(self.cases):
            return text
        about, cases = "about " * self.is_rounded, int(self.cases)
        if self.record.family.name == "survival":
            return f"{text} ({about}{cases:,} had the event)"
        return f"{text} ({about}{counted(cases, 'case')}, {counted(int(self.carriers) - cases, 'control')})"

    def estimate(self, link: str = "") -> str:
        """Return a phrase such as `odds ratio 5.31 (95% CI 3.10 to 9.02)`, with `link` before the number."""
        if pd.isna(self.size[0]):
            return ""
        name = self.record.effect_name
        words = [name, link, "about" * self.is_rounded, format_interval(*self.size, "95% CI "), self.per]
        return " ".join(filter(None, words)) + " [biased]" * is_biased(self.record)

    def evidence(self) -> str:
        """Return a sentence with the interaction's effect and its corrected p, as far as they are known."""
        estimate, corrected = self.estimate(), self.corrected()
        if estimate:
            return f"Interaction {'; '.join(filter(None, [estimate, corrected]))}."
        return f"Interaction test: {corrected}." if corrected else ""


def is_biased(record: Record) -> bool:
    """Return whether the trait chose the variants whose effects are estimated."""
    return record.scheme == "effect"


def effect_size(
    record: Record, beta: float, se: float, lower: float = math.nan, upper: float = math.nan
) -> tuple[float, float, float]:
    """Return `beta` and its limits as they are reported: as ratios, or in the trait's units.

    Format 1, subgroups and rounded effects have no limits of their own, and get Wald's.
    """
    if pd.isna(lower):
        lower, upper = beta - Z_95 * se, beta + Z_95 * se
    if lower == -math.inf and upper == math.inf:  # Empty cells leave the effect open in both directions.
        return math.nan, math.nan, math.nan
    if not record.family.is_ratio:
        return beta, lower, upper
    value, low, high = (math.inf if each > 700 else math.exp(each) for each in (beta, lower, upper))
    return value, low, high


def signal_findings(result: Result, limit: int) -> tuple[list[Finding], list[Finding]]:
    """Return the first `limit` interactions, and as many signals that may have another cause."""
    rows = significant_rows(result)
    is_real = rows["verdict"] == "interaction"
    is_doubted = ~is_real & is_finding(rows)
    real, doubted = (list(findings(result, rows[each].head(limit))) for each in (is_real, is_doubted))
    return real, doubted


def with_effect_sizes(result: Result) -> pd.DataFrame:
    """Return `signals` with the counts and effect sizes that the answer states."""
    leads = distinct_rows(result).dropna(subset="signal") if len(result.signals) else result.signals
    told = [(each.carriers, each.cases, *each.size) for each in findings(result, leads)]
    columns = pd.DataFrame(
        told, columns=["carriers", "cases", "effect", "effect_lower", "effect_upper"], dtype=float
    )
    columns.insert(2, "controls", columns["carriers"] - columns["cases"] if result.record.cases else math.nan)
    return result.signals.join(columns.astype(dict.fromkeys(["carriers", "cases", "controls"], "Int64")))


def findings(result: Result, rows: pd.DataFrame) -> Iterator[Finding]:
    """Describe some of the `distinct_rows`."""
    record, combinations, places = result.record, combinations_of(rows), places_of(result.cells)
    effects = dict(zip(combinations_of(result.effects), result.effects.to_dict("records"), strict=True))
    reasons = dict(zip(combinations_of(result.signals), result.signals.get("reason", []), strict=False))
    named = result.features[result.features["feature"].isin({name for each in combinations for name in each})]
    kinds = dict(zip(named["feature"], named["kind"], strict=True))
    no_cells = result.cells.head(0)
    for names, row in zip(combinations, rows.to_dict("records"), strict=True):
        cells = result.cells.iloc[places[names]] if names in places else no_cells
        # An exposure has no carriers, unless it has just two values.
        counts = [name for name in names if kinds[name] != "exposure" or _is_two_valued(record, name)]
        carriers, cases = _joint_counts(cells, [names.index(name) for name in counts])
        verdict, reason = "" if pd.isna(row["verdict"]) else row["verdict"], reasons.get(names)
        if verdict == "unresolved" and "signal" in result.table and pd.isna(row["signal"]):
            reason = "Its score is significant, but its test neither shows an interaction nor rules one out."
        yield Finding(
            names=names,
            row=row,
            effect=effects.get(names, {}),
            verdict=verdict,
            reason=reason if isinstance(reason, str) else VERDICTS.get(verdict, ""),
            carriers=carriers if len(cells) or counts != list(names) else row.get("carriers", math.nan),
            cases=math.nan if record.family.name == "quantitative" else cases,
            carried=_carried(record, {name: kinds[name] for name in counts}),
            per=_per(record, {name: kinds[name] for name in names}),
            is_rounded=effects.get(names, {}).get("rounded") is True,
            record=record,
        )


def _is_two_valued(record: Record, exposure: str) -> bool:
    return len(record.levels[exposure]) == 2 and not record.has_continuous_exposure


def _joint_counts(cells: pd.DataFrame, places: list[int]) -> tuple[float, float]:
    """Count the samples above level 0 in the features at `places`, and their cases or events."""
    if cells.empty:
        return math.nan, math.nan
    joint = cells[carry_all(cells[[f"level_{place + 1}" for place in places]])]
    if "events" in cells:
        cases = joint["events"].astype(float)
    else:  # A rounded table has only shares.
        cases = joint["cases"].astype(float).fillna(joint["n"] * joint["estimate"])
    return float(joint["n"].sum()), round(float(cases.sum(skipna=False)), 0)


def _carried(record: Record, kinds: dict[str, str]) -> str:
    """Say what the samples above level 0 in these features have in common."""
    genetic = [name for name, kind in kinds.items() if kind != "exposure"]
    what = {1: genetic[0] if genetic else "", 2: "both"}.get(len(genetic), f"all {len(genetic)}")
    if {kinds[name] for name in genetic} == {"snp"}:
        what = f"a minor allele of {what}"
    elif any(record.levels.get(name, ["0 genes"])[0] != "0 genes" for name in genetic):
        return f"were above the lowest level of {what}"
    exposed = [f"had {name} = {record.levels[name][1]}" for name in kinds if name not in genetic]
    return " and ".join([f"carried {what}"] * bool(genetic) + exposed)


def _per(record: Record, kinds: dict[str, str]) -> str:
    """Name the step of each feature that has more than two levels."""
    steps = {}
    for name, kind in kinds.items():
        n_levels = len(record.levels.get(name, ())) or len(record.cut_points or ()) + 1
        if kind == "exposure" and record.has_continuous_exposure:
            steps[name] = "unit"
        elif kind == "snp":
            steps[name] = "minor allele"
        elif n_levels > 2 or (kind == "gene" and record.bins == 3 and not record.cut_points):
            steps[name] = "level"
    if len(steps) == len(kinds) and len(set(steps.values())) == 1:
        return f"per {steps.popitem()[1]}" + " of each" * (len(kinds) > 1)
    return listed([f"per {step} of {name}" for name, step in steps.items()], 6)
