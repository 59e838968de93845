"""Match the genotypes' samples with the trait's by ID, and list the rest with their reasons."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Floats, Integers, Trait, exclusions
from gxgscan.errors import InputError
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.calls import Calls, in_use
from gxgscan.io.sample_matching import without_zeros
from gxgscan.io.sample_tables import rename_samples
from gxgscan.io.tables import examples
from gxgscan.settings import Progress, QcSettings


@dataclass(frozen=True)
class MatchedSamples:
    """The samples that are analysed, and the others with their reasons."""

    trait: Trait
    """On the analysed samples, in the genotypes' order."""
    excluded: pd.DataFrame
    counts: dict[str, Any]


def require_opened(genotypes: object, trait: object) -> None:
    """Refuse a path or a table where what was read from it belongs."""
    if not isinstance(genotypes, Genotypes):
        raise InputError(
            f"The genotypes must come from read_genotypes(path); got a {type(genotypes).__name__}."
        )
    if not isinstance(trait, Trait):
        raise InputError(f"The trait must come from read_trait(table, name); got a {type(trait).__name__}.")


def match_samples(
    genotypes: Genotypes, trait: Trait, qc: QcSettings, progress: Progress | None
) -> MatchedSamples:
    """Settle the analysed samples: those with genotypes and the trait that pass `qc.mind`."""
    trait = rename_samples(trait, genotypes.samples, genotypes.own_table)
    samples = genotypes.samples[genotypes.samples.isin(trait.samples)]
    if samples.empty:
        raise _no_match(genotypes, trait)
    is_sample = trait.excluded["kind"] == "sample"
    # Where several reasons apply to one sample, the later stands.
    reasons = dict.fromkeys(trait.samples.difference(genotypes.samples, sort=False), "no genotypes")
    reasons |= dict.fromkeys(
        genotypes.samples.difference(trait.samples, sort=False), "not in the trait table"
    )
    reasons |= dict(trait.excluded.loc[is_sample, ["id", "reason"]].to_numpy().tolist())
    reasons |= genotypes.unselected
    matched = len(samples)
    if qc.mind < 1:
        poorly_called = _missing_rates(genotypes, samples, qc, progress) > qc.mind
        reasons |= dict.fromkeys(samples[poorly_called], f"over {100 * qc.mind:g}% of calls missing (--mind)")
        samples = samples[~poorly_called]

    analysed = trait.for_samples(samples)
    if len(np.unique(analysed.values)) < 2:
        raise InputError(
            f"The trait {trait.name} does not vary among the {len(samples):,} samples left to analyse, of "
            f"{matched:,} that have both it and genotypes. Check the sample IDs, "
            "`keep`, `remove` and `mind`."
        )
    dropped = exclusions("sample", list(reasons), list(reasons.values()))
    counts = {
        "genotype_samples": len(genotypes.samples) + len(genotypes.unselected),
        "trait_samples": len(trait.samples),
        "samples_matched": matched,
        "samples_dropped": dropped["reason"].value_counts().to_dict(),
    }
    return MatchedSamples(
        analysed, pd.concat([dropped, trait.excluded[~is_sample]], ignore_index=True), counts
    )


def _missing_rates(
    genotypes: Genotypes, samples: pd.Index[str], qc: QcSettings, progress: Progress | None
) -> Floats:
    def tally(calls: Calls) -> tuple[Integers, int]:
        counted = calls.rows(in_use(calls.sites) & (calls.sites["chrom"] != "Y")).sparse  # Women have no Y.
        return np.bincount(counted.indices[counted.data < 0], minlength=len(samples)), counted.shape[0]

    def report(_: str, share: float) -> None:
        if progress:
            progress("Counting missing calls", share)

    missing, n_variants = np.zeros(len(samples)), 0
    for counts, count in genotypes.map_blocks(
        tally, samples, keep_filtered=qc.keep_filtered, progress=report
    ):
        missing += counts
        n_variants += count
    return missing / max(1, n_variants)


def _no_match(genotypes: Genotypes, trait: Trait) -> InputError:
    ours, theirs = genotypes.samples.tolist(), trait.samples.tolist()
    return InputError(
        f"No sample of {genotypes.paths[0]} has the trait {trait.name}. The genotypes have {examples(ours)}; "
        f"the trait has {examples(theirs)}. {_likely_cause(genotypes, trait)}"
    )


def _likely_cause(genotypes: Genotypes, trait: Trait) -> str:
    ours, theirs = genotypes.samples.tolist(), trait.samples.tolist()

    def halves(names: list[str]) -> set[str]:
        return {name[cut.end() :] for name in names for cut in re.finditer("_", name)}

    if not set(theirs).isdisjoint(genotypes.unselected):
        return "`keep` or `remove` left out every sample that has it."
    if not halves(ours).isdisjoint(theirs):
        return (
            "The genotypes' IDs look like FID_IID, joined by PLINK: write the trait's IDs that way too, "
            "or export the genotypes again with id-paste=iid."
        )
    if not halves(theirs).isdisjoint(ours):
        if trait.full_ids.get(theirs[0]) == theirs[0]:
            return (
                "An IID is repeated in the trait's table, so its samples are named FID_IID, and the "
                "genotypes have no such FID. Give each IID one row."
            )
        return "The trait's IDs look like FID_IID, joined by PLINK: give the IID alone."
    if not set(map(without_zeros, ours)).isdisjoint(map(without_zeros, theirs)):
        return "IDs are text, and these differ in leading zeros or decimals, as after saving a spreadsheet."
    if not {name.casefold() for name in ours}.isdisjoint(name.casefold() for name in theirs):
        return "The IDs differ in letter case; write them alike."
    return "Samples are matched by ID, never by row; check that both files use the same IDs."
