"""A card for each row that has a cell table: its evidence, cells, checks, subgroups and variants."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from gxgscan.plot.privacy import ProtectedResult
from gxgscan.report.tables import Listing, from_columns
from gxgscan.result.call_rates import describe_call_rates
from gxgscan.result.findings import BIAS_WARNING, Finding, effect_size, findings, is_biased
from gxgscan.result.rows import (
    UNNAMED_ALLELES,
    VERDICTS,
    by_interest,
    combinations_of,
    distinct_rows,
    is_finding,
    is_proxy,
    is_significant,
    own_p,
    signal_numbers,
)
from gxgscan.result.words import (
    ABSENT,
    AT_MOST,
    capitalised,
    combination_label,
    counted,
    format_count,
    format_interval,
    format_number,
    format_p,
    listed,
    scale_in_words,
)
from gxgscan.settings import FEWEST_PEOPLE

MOST_CARDS = 10
FEWEST_CARDS = 3
MOST_VARIANTS = 10
MOST_PROXIES = 10
_CHECKS = {
    "plain": "Without any adjustment for confounders",
    "scale": "On {}",
    "variance": "Allowing each level its own variance",
    "covariate": "Allowing effects to differ with {}",
    "lead variant": "Adjusted for {}",
    "curvature": "Allowing a curved effect of {}",
    "relatives": "Allowing for relatives",
    "without variant": "Without its most influential variant, {}",
    "without sample": "Without its most influential sample",
}
_UNNAMED = {
    "covariate": "the covariates",
    "lead variant": "nearby variants",
    "without variant": "not named here",
}


@dataclass(frozen=True)
class Card:
    """All that the page says of one row."""

    finding: Finding
    tag: str
    """Its part in a signal, if any."""
    sentences: list[str]
    warnings: list[str]
    cells: Listing
    side_by_side: list[Listing]
    listings: list[Listing]
    facts: dict[str, str]


def card_rows(result: ProtectedResult) -> pd.DataFrame:
    """Return the rows whose cards have figures: the leads, each order's best, and the most notable others.

    If any row is significant, the others get none, since their figures would look just as convincing.
    """
    rows = distinct_rows(result)
    rows = rows.loc[[names in result.cell_notes for names in combinations_of(rows)]]
    if (significant := is_significant(rows, result.record.alpha)).any():
        rows = rows[significant]
    best_models = (result.record.best_models.get("mdr_by_order") or {}).values()
    of_mdr = {tuple(model["features"]) for model in best_models if result.record.score == "ba"}
    chosen = pd.Series(False, rows.index)
    for wanted, most in [
        (rows["verdict"] == "interaction", MOST_CARDS),
        (is_finding(rows), MOST_CARDS),
        (pd.Series([names in of_mdr for names in combinations_of(rows)], rows.index, bool), MOST_CARDS),
        (rows["rank"].eq(1).fillna(False).astype(bool), MOST_CARDS),
        (rows["verdict"] != "lower-order", FEWEST_CARDS),
    ]:
        chosen |= wanted & ((wanted & ~chosen).cumsum() <= most - chosen.sum())
    return rows[chosen]


def other_card_rows(result: ProtectedResult, leading: pd.DataFrame) -> pd.DataFrame:
    """Return the other rows that have a cell table. Their cards have no figures, and open from the table."""
    rows = by_interest(result.table, result.signals).drop(index=leading.index)
    rows = rows.loc[[names in result.cell_notes for names in combinations_of(rows)]]
    return rows.assign(
        signal=signal_numbers(rows), proxies=distinct_rows(result)["proxies"].reindex(rows.index)
    )


def make_cards(result: ProtectedResult, rows: pd.DataFrame, n_leading: int) -> list[Card]:
    """Return each row's card. Only signals and the first `n_leading` list their variants."""
    named = {name for names in combinations_of(rows) for name in names}
    result = replace(result, variants=result.variants[result.variants["feature"].isin(named)])
    alone, proxies = own_p(result), result.table[is_proxy(result.table, result.signals)]
    cards = []
    for place, finding in enumerate(findings(result, rows)):
        signal, n_proxies = finding.row["signal"], finding.row["proxies"]
        is_lead, tag = not pd.isna(n_proxies), "" if pd.isna(signal) else f"a proxy of signal {signal:.0f}"
        listings = [_variant_listing(result, finding, is_lead)] if is_lead or place < n_leading else []
        beside = []
        if is_lead:
            tag = f"signal {signal:.0f}" + f", {counted(int(n_proxies), 'proxy', 'proxies')}" * (
                n_proxies > 0
            )
            beside = [_check_listing(result, signal), _subgroup_listing(result, finding)]
            listings.append(_proxy_listing(result, proxies[proxies["signal"] == signal]))
        facts = {name: text for name, text in _facts(result, finding, alone).items() if text != ABSENT}
        warnings, cells = list(_warnings(result, finding)), _cell_listing(result, finding)
        cards.append(Card(finding, tag, _sentences(finding), warnings, cells, beside, listings, facts))
    return cards


def _sentences(finding: Finding) -> list[str]:
    said = [VERDICTS["interaction"] if finding.verdict == "interaction" else finding.reason]
    if counts := finding.counts():
        said.append(f"{counts}.")
    if len(finding.names) > 1:
        said.append(finding.evidence())
    elif estimate := finding.estimate():
        said.append(f"{capitalised(estimate)}.")
    return list(filter(None, [*said, finding.remark if finding.verdict == "interaction" else ""]))


def _warnings(result: ProtectedResult, finding: Finding) -> Iterator[str]:
    if is_biased(finding.record):
        yield BIAS_WARNING
    yield from describe_call_rates(result, finding.names)
    departing = result.hardy_weinberg[result.hardy_weinberg.index.isin(finding.names)]
    for name, of_controls, of_cases in departing.itertuples():
        subject = f"A variant of {name}" if (result.variants["feature"] == name).sum() > 1 else name
        p = f"p {AT_MOST}{format_p(of_controls)}"
        if not pd.isna(of_cases):
            p = f"p {AT_MOST}{format_p(of_cases)} in cases, {p} in controls"
        yield (
            f"{subject} departs from Hardy-Weinberg equilibrium ({p}). Mixed ancestry or a strong effect "
            "can cause that, but so can miscalled genotypes."
        )


def _facts(result: ProtectedResult, finding: Finding, alone: pd.Series[float]) -> dict[str, str]:
    row, effect, record = finding.row, finding.effect, finding.record
    of_score = {
        "Score": format_number(row["score"]),
        "z": format_number(row["z"]),
        "Corrected p of the score": format_p(row["p_study"], record.alpha),
        "p of the score, not corrected": format_p(row["p_perm"]),
        "Balanced accuracy, training": format_number(row["ba_train"]),
        "Balanced accuracy, held out": format_number(row["ba_test"]),
        "Folds won": ABSENT if pd.isna(row["cvc"]) else f"{row['cvc']:.0f} of {record.folds}",
    }
    if row["order"] == 1:
        return of_score | {"Two or more variants against the trend, corrected p": finding.p}
    reri, lower, upper = (effect.get(name) for name in ("reri", "reri_lower", "reri_upper"))
    explained_by = effect.get("explained_by")
    own = "corrected p" if 1 in record.searched else "p in a test of single features"
    # A lead has this among its checks.
    without = (
        ABSENT
        if row["proxies"] >= 0 and len(result.checks)
        else format_p(effect.get("p_without_influential"))
    )
    return {
        "Corrected p of the interaction": finding.p,
        "Interaction p, not corrected": format_p(row["p_interaction"]),
        "Product test p, not corrected": format_p(row.get("p_product")),
        "All cells' p, not corrected": format_p(row.get("p_cells")),
        "All cells' degrees of freedom": format_count(effect.get("df")),
        "Interaction p without the most influential sample: at most": without,
        f"Product term, {record.family.effect_scale}": format_number(effect.get("beta")),
        "Its standard error": format_number(effect.get("se")),
        "RERI (95% CI)": format_interval(reri, lower, upper),
        "Gain over its parts": format_number(row["gain"]),
        **of_score,
        "Significant part": ABSENT if pd.isna(explained_by) else str(explained_by),
        **{f"{name} alone, {own}": format_p(alone[name], record.alpha) for name in finding.names},
    }


def _cell_listing(result: ProtectedResult, finding: Finding) -> Listing:
    note = result.cell_notes[finding.names]
    if (cells := result.cell_tables.get(finding.names)) is None:
        return Listing("Cells", [], [], note=note)
    rows = {
        name: values for name, values in cells.rows.to_dict("list").items() if not all(map(pd.isna, values))
    }
    numbers: dict[str, Iterable[str]] = {
        name: map(format_count, rows[name]) for name in ("n", "cases", "controls", "events") if name in rows
    }
    for heading, parts in [
        (finding.record.family.estimate, ["estimate", "lower", "upper"]),
        ("odds ratio", ["odds_ratio", "or_lower", "or_upper"]),
        ("hazard ratio", ["hazard_ratio", "hr_lower", "hr_upper"]),
    ]:
        if parts[0] in rows:
            numbers[f"{heading} (95% CI)"] = map(format_interval, *(cells.rows[part] for part in parts))
        if parts[0] == "estimate" and "predicted" in rows:
            numbers["predicted by its parts"] = map(format_number, rows["predicted"])
    if finding.record.has_continuous_exposure and finding.record.exposure in finding.names:
        note += f" {finding.record.exposure} is cut into groups only here; the tests use its values."
    features = result.features[result.features["feature"].isin(finding.names)]
    if (features["kind"].eq("snp") & features["chrom"].eq("X")).any():
        note += " Where a male has one allele on X, a minor one puts him with the heterozygotes."
    levels = zip(cells.names, zip(*cells.labels(), strict=True), strict=True)
    return from_columns("Cells", levels, numbers, note)


def _of_signal(rows: pd.DataFrame, signal: float) -> pd.DataFrame:
    return rows[rows["signal"] == signal] if len(rows) else rows


def _check_listing(result: ProtectedResult, signal: float) -> Listing:
    rows = []
    for check, detail, p, passed in (
        _of_signal(result.checks, signal).drop(columns="signal", errors="ignore").to_numpy()
    ):
        detail = scale_in_words(detail) if check == "scale" else detail
        text = _CHECKS.get(check, check).format(listed(detail.split(", "), 3) or _UNNAMED.get(check))
        if pd.isna(p):
            rows.append((text, ABSENT, "cannot tell"))
        else:
            rows.append(
                (text, AT_MOST * check.startswith("without") + format_p(p), "yes" if passed else "no")
            )
    note = "Each p is the interaction test's, not corrected. It passes if it would survive the correction."
    if not rows and result.is_partial:
        note = (
            "Its checks, subgroups and counts by variant are withheld, since they could tell of a similar "
            "feature that is left out. checks.tsv has the checks."
        )
    return Listing("Checks", ["check", "p", "passes"], rows, note=note if rows or result.is_partial else "")


def _subgroup_listing(result: ProtectedResult, finding: Finding) -> Listing:
    rows, record = _of_signal(result.subgroups, finding.row["signal"]), result.record
    if rows.empty or rows["beta"].isna().all():
        return Listing("Effect by subgroup", [], [])
    groups = [f"{name}: {group}" for name, group in rows[["covariate", "group"]].to_numpy()]
    numbers: dict[str, Iterable[str]] = {}
    if "n" in rows:
        numbers["n"] = map(format_count, rows["n"])
        if finding.has_joint_carriers:
            numbers[_joint_heading(finding)] = map(_few, rows["joint_carriers"])
    sizes = [
        format_interval(*effect_size(record, beta, se)) for beta, se in rows[["beta", "se"]].to_numpy(float)
    ]
    numbers[f"interaction {record.effect_name} (95% CI)"] = sizes
    notes = ["Some groups have too few carriers for an effect to be shown."] * bool(rows["beta"].isna().any())
    notes += ["Some effects are rounded, to protect individuals."] * bool(rows["rounded"].any())
    return from_columns("Effect by subgroup", [("group", groups)], numbers, " ".join(notes))


def _joint_heading(finding: Finding) -> str:
    if (exposure := finding.record.exposure) in finding.names and finding.has_joint_carriers:
        return f"with {exposure} = {finding.record.levels[str(exposure)][1]}"
    return "double carriers" if len(finding.names) == 2 else "joint carriers"


def _few(count: Any) -> str:
    """Write a count of carriers. A few are not counted, since their cell may be all cases."""
    return f"<{FEWEST_PEOPLE}" if not pd.isna(count) and 0 < count < FEWEST_PEOPLE else format_count(count)


def _proxy_listing(result: ProtectedResult, every: pd.DataFrame) -> Listing:
    rows = every.sort_values("p_interaction", kind="stable").head(MOST_PROXIES)
    words = {"combination": map(combination_label, combinations_of(rows)), "verdict": rows["verdict"]}
    note = f"These are the strongest {len(rows):,} of {len(every):,} proxies; results.tsv has all."
    p = [format_p(p, result.record.alpha) for p in rows["p_interaction_adj"]]
    return from_columns("Proxies", words.items(), {"corrected p": p}, note if len(rows) < len(every) else "")


def _variant_listing(result: ProtectedResult, finding: Finding, is_lead: bool) -> Listing:
    """List the variants behind a row, and for a pathway its genes: those of most joint carriers first."""
    every = result.variants[result.variants["feature"].isin(finding.names)]
    rows = every[every["named"]]
    counts = _of_signal(result.variant_counts, finding.row["signal"]) if is_lead else pd.DataFrame()
    if len(counts):
        counts = counts[counts["variant"].isin(rows["variant"]) | (counts["variant"] != counts["feature"])]
        rows = rows.merge(counts, how="outer", on=["feature", "variant"])
    if not finding.has_joint_carriers:
        rows = rows.drop(columns="joint_carriers", errors="ignore")
    by = ["feature", *(name for name in ("joint_carriers", "mac") if name in rows)]
    rows = rows.sort_values(by, ascending=[name == "feature" for name in by], kind="stable")
    rows = rows.groupby("feature").head(MOST_VARIANTS).dropna(axis="columns", how="all")

    def text(*names: str, between: str = "") -> Iterable[str]:
        return [
            ABSENT if pd.isna(each).any() else between.join(map(str, each))
            for each in rows[list(names)].to_numpy(object)
        ]

    described = {"feature": ["feature"], "variant": ["variant"], "position": ["chrom", "pos"]}
    described |= {"ref/alt": ["ref", "alt"], "minor allele": ["minor_allele"]}
    described |= {"consequence": ["consequence"], "chosen": ["chosen"]}
    if len(rows) and rows["feature"].equals(rows["variant"]):
        del described["feature"]
    else:
        del described["minor allele"]
    if "ref" in rows and rows["ref"].isin(UNNAMED_ALLELES).all():
        del described["ref/alt"]
        described.pop("minor allele", None)
    if "consequence" in rows:  # As words, a long one can wrap.
        rows["consequence"] = rows["consequence"].str.replace("_", " ").str.replace("&", ", ")
    words = {
        heading: text(*names, between=":" if heading == "position" else "/")
        for heading, names in described.items()
        if set(names) <= set(rows)
    }
    if "cases" in rows and finding.record.cases:
        rows = rows.assign(controls=rows["carriers"] - rows["cases"])
    formats: dict[str, tuple[str, Callable[[Any], str]]] = {
        "maf": ("MAF", format_number),
        "weight": ("weight", format_number),
        "carriers": ("carriers", format_count),
        "cases": ("cases" if finding.record.events is None else "events", format_count),
        "controls": ("controls", format_count),
        "joint_carriers": (_joint_heading(finding), _few),
    }
    if "weight" in rows and rows["weight"].dropna().eq(1).all():
        del formats["weight"]
    numbers = {heading: map(write, rows[name]) for name, (heading, write) in formats.items() if name in rows}
    notes, n_listed = [], int(rows["named"].count()) if "named" in rows else 0
    if n_listed < len(every):
        which = "those with the most joint carriers, and " * ("joint_carriers" in rows)
        notes.append(f"{n_listed:,} of {len(every):,} variants are listed: {which}never the rarest.")
    if "cases" in rows and rows["cases"].isna().any():
        notes.append(
            "Cases are withheld where subtraction could reveal a few people, as for variants with nearly "
            "the same carriers."
        )
    notes += [f"{'variant_counts' if len(counts) else 'variants'}.tsv has all."] * bool(notes)
    return from_columns("Variants", words.items(), dict(numbers), " ".join(notes))
