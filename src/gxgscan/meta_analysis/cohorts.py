"""The runs of a meta-analysis: opening them, and checking that their effects may be pooled."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Floats
from gxgscan.errors import InputError
from gxgscan.models import BINARY, QUANTITATIVE, SURVIVAL
from gxgscan.result import Record, Result, load
from gxgscan.result.rows import FEATURE_COLUMNS
from gxgscan.result.words import format_number, listed
from gxgscan.settings import FilePath

UNIT_RATIO = 1.5
"""Standard deviations that differ by more than this factor are taken to be in different units."""
OVERLAP_CORRELATION, OVERLAP_Z = 0.2, 5.0
"""Two cohorts seem to overlap if their z scores have this correlation, at so many standard errors."""
_BURDEN_SETTINGS = ["scheme", "bins", "max_maf", "cut_points", "classes", "mask", "where", "threshold"]


@dataclass(frozen=True)
class CohortRun:
    """One cohort's run, and the name that the tables give that cohort."""

    name: str
    result: Result
    folder: Path | None

    @cached_property
    def record(self) -> Record:
        return self.result.record

    @cached_property
    def statistics(self) -> pd.DataFrame:
        """The rows of `statistics.tsv.gz` that combine two or more features."""
        table = self.result.statistics
        return table[table["feature_2"].notna()] if "feature_2" in table else pd.DataFrame()

    @cached_property
    def holds_exposure(self) -> Flags:
        """Whether each row of `statistics` has the exposure among its features."""
        return (
            self.statistics.filter(regex=FEATURE_COLUMNS)
            .eq(self.record.exposure or "")
            .any(axis=1)
            .to_numpy()
        )

    @property
    def case_share(self) -> float | None:
        """The share of samples that are cases or had the event; None for a quantitative trait."""
        cases = self.record.cases or self.result.run["counts"].get("events")
        return cases and cases / self.record.samples

    def describe(self) -> dict[str, Any]:
        run = self.result.run
        return {
            "name": self.name,
            "folder": self.folder and str(self.folder),
            "trait": self.record.trait,
            "samples": self.record.samples,
            "cases": self.record.cases,
            "combinations": len(self.statistics),
            "min_count": run["settings"].get("min_count"),
            "fingerprint": run.get("fingerprint"),
        }


def open_cohorts(runs: Sequence[Result | FilePath] | Mapping[str, Result | FilePath]) -> list[CohortRun]:
    """Load the runs. A cohort is named by its key, else by its folder, else by its place in the list."""
    if isinstance(runs, Result | str | os.PathLike) or len(runs) < 2:
        raise InputError("A meta-analysis needs the runs of at least two cohorts.")
    given = list(runs.values() if isinstance(runs, Mapping) else runs)
    if others := [each for each in given if not isinstance(each, Result | str | os.PathLike)]:
        raise InputError(
            f"Each run must be a result of scan, or its folder; got a {type(others[0]).__name__}."
        )
    folders = [None if isinstance(each, Result) else Path(each) for each in given]
    names = list(map(str, runs)) if isinstance(runs, Mapping) else _default_names(folders)
    cohorts = [
        CohortRun(name, each if isinstance(each, Result) else load(Path(each)), folder)
        for name, each, folder in zip(names, given, folders, strict=True)
    ]
    for cohort in cohorts:
        _check_usable(cohort)
    return cohorts


def _default_names(folders: list[Path | None]) -> list[str]:
    """Return the last part of each folder's path, or the paths as typed if that does not tell them apart."""
    short = [each.absolute().name if each else f"cohort {at}" for at, each in enumerate(folders, 1)]
    return (
        short if len(set(short)) == len(short) else [str(a or b) for a, b in zip(folders, short, strict=True)]
    )


def _check_usable(cohort: CohortRun) -> None:
    if cohort.record.scheme == "effect":
        raise InputError(
            f"{cohort.name} chose each gene's variants by their effects on its own trait, so its burdens are "
            "not those of another cohort. Run it with another scheme, or use gxgscan replicate."
        )
    if cohort.record.scale not in (None, *(each.scale for each in (BINARY, QUANTITATIVE, SURVIVAL))):
        raise InputError(
            f"{cohort.name} was tested on the {cohort.record.scale} scale, but its effects are on the "
            "trait's own. Run it again without a scale. A measurement can be transformed beforehand."
        )
    if cohort.statistics.empty:
        raise InputError(
            f"{cohort.name} has no statistics.tsv.gz, and its other tables hold only the rows that did well, "
            "which would bias a meta-analysis. Run it again as a targeted search, with an anchor, an "
            "exposure, two sets or listed combinations: up to a million, and with the follow-up."
        )
    if (
        cohort.statistics["beta"].isna().all()
        and len(cohort.record.levels.get(cohort.record.exposure or "", ())) > 2
    ):
        raise InputError(
            f"The exposure of {cohort.name} has more than two categories, so its interactions have no single "
            "effect to pool. Run it again with two categories, or with a continuous exposure."
        )


def check_comparable(cohorts: Sequence[CohortRun]) -> list[str]:
    """Refuse runs whose effects mean different things, and return notes on the lesser differences."""
    for one, other in combinations(cohorts, 2):
        first, second = one.record, other.record
        if first.family != second.family:
            raise InputError(
                f"The trait of {one.name} is {first.family.name}, and that of {other.name} is "
                f"{second.family.name}, so their effects cannot be pooled. Give runs of the same trait."
            )
        if first.control_label and _labels(first) == _labels(second)[::-1]:
            raise InputError(
                f"{one.name} took {first.case_label} for a case, and in {other.name} that marks a control. "
                "Run one of them again with the other value as the case, or recode its trait."
            )
        if first.exposure and second.exposure and (exposure_sd(one) is None) != (exposure_sd(other) is None):
            raise InputError(
                f"The exposure is continuous in only one of {one.name} and {other.name}. Code it alike."
            )
    notes = []
    for what in ("trait", "exposure"):
        names = {name.casefold(): name for each in cohorts if (name := getattr(each.record, what))}
        if len(names) > 1:
            notes.append(f"The {what}s {listed(list(names.values()))} were taken to be the same.")
    burdens = [each.result.run["settings"] for each in cohorts if each.record.scheme]
    if differing := [name for name in _BURDEN_SETTINGS if len({str(each.get(name)) for each in burdens}) > 1]:
        notes.append(
            f"The runs made their burdens with different settings ({listed(differing)}), so a gene's pooled "
            "effect is an average over them."
        )
    return notes


def _labels(record: Record) -> list[str]:
    return [str(label).casefold() for label in (record.case_label, record.control_label)]


def exposure_sd(cohort: CohortRun) -> float | None:
    """Return the standard deviation of a run's exposure, or None unless it is continuous."""
    return (cohort.result.run.get("exposure") or {}).get("sd")


class Units(NamedTuple):
    """What `beta` is measured in, and the factors that bring each cohort's `beta` and `se` there."""

    name: str
    trait_factors: Floats
    exposure_factors: Floats
    """These apply only to the combinations that hold the exposure."""
    notes: list[str]


def common_units(cohorts: Sequence[CohortRun]) -> Units:
    """Keep the runs' own units if their spreads agree, and otherwise measure in standard deviations."""
    name, notes = cohorts[0].record.family.effect_scale, []
    of_trait = of_exposure = np.ones(len(cohorts))
    spreads = np.array([each.result.run["trait"].get("sd") for each in cohorts], dtype=np.float64)
    if _differ(spreads):
        name, of_trait = "standard deviations of the trait", 1 / spreads
        notes.append(_note_on_units("trait", spreads))
    spreads = np.array([exposure_sd(each) for each in cohorts], dtype=np.float64)
    if _differ(spreads):
        of_exposure = np.nan_to_num(spreads, nan=1)
        notes.append(_note_on_units("exposure", spreads))
    if all(exposure_sd(each) and each.holds_exposure.all() for each in cohorts):
        name += f" per {'standard deviation' if _differ(spreads) else 'unit'} of the exposure"
    return Units(name, of_trait, of_exposure, notes)


def _differ(spreads: Floats) -> bool:
    known = spreads[~np.isnan(spreads)]
    return len(known) > 1 and bool(known.max() > UNIT_RATIO * known.min())


def _note_on_units(what: str, spreads: Floats) -> str:
    shown = listed([format_number(each) for each in spreads])
    return (
        f"The {what} has standard deviations of {shown}, as it would in different units. "
        "So each cohort's effects were measured in its own standard deviation."
    )


def check_independent(cohorts: Sequence[CohortRun], rows: pd.DataFrame, features: pd.DataFrame) -> list[str]:
    """Refuse a cohort that was given twice or shares nothing, and return notes on any that seem to overlap.

    A run keeps no list of its samples. But the same people give the same counts, whatever the trait and the
    settings, and people in common make two cohorts' chance results alike.
    """
    numbers = range(len(cohorts))
    joint, z = (
        rows.pivot(index="combination", columns="cohort", values=name).reindex(columns=numbers)
        for name in ("joint_carriers", "z")
    )
    carriers = features.dropna(subset="number").pivot(index="number", columns="cohort", values="carriers")
    counts = pd.concat([joint, carriers.reindex(columns=numbers)]).astype(np.float64)
    shared = joint[joint.count(axis=1) > 1].count()
    for number, cohort in enumerate(cohorts):
        if not shared[number]:
            raise InputError(
                f"{cohort.name} shares no combination with the other runs. Features are matched by position, "
                "ID and alleles, and genes by name. Search the same combinations in every cohort."
            )
    notes = []
    for first, second in combinations(numbers, 2):
        one, other = cohorts[first], cohorts[second]
        both = counts[[first, second]].dropna()
        if len(both) and one.record.samples == other.record.samples and both[first].equals(both[second]):
            raise InputError(
                f"{one.name} and {other.name} have the same numbers of samples and of carriers, so they are "
                "one cohort, whose evidence would count twice. Give each cohort once."
            )
        if (correlation := _chance_correlation(z[[first, second]].to_numpy())) is not None:
            notes.append(
                f"{one.name} and {other.name} may share people: their weak results have a correlation of "
                f"{correlation:.2f}. If they do, the p-values are too small. Remove them from one run."
            )
    return notes


def _chance_correlation(z: Floats) -> float | None:
    """Return the correlation of two cohorts' z scores (rows x 2) without the strong ones, if it is clear."""
    weak = z[(np.abs(z) < 3).all(axis=1)]
    if len(weak) < OVERLAP_Z**2 or not weak.std(axis=0).all():
        return None
    correlation = float(np.asarray(np.corrcoef(weak.T))[0, 1])
    return correlation if correlation > max(OVERLAP_CORRELATION, OVERLAP_Z / len(weak) ** 0.5) else None
