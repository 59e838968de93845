"""The second set of genotypes of `common_snps`, whose SNPs are searched against the genes' burdens."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from gxgscan.data import Features, Trait
from gxgscan.errors import InputError
from gxgscan.features import join_features
from gxgscan.features.snps import snp_features
from gxgscan.io.builds import check_build
from gxgscan.io.genotypes import Genotypes, read_genotypes
from gxgscan.io.genotypes.calls import Sites
from gxgscan.io.genotypes.selection import VariantSelection
from gxgscan.settings import (
    COMMON_MAF,
    CollapseSettings,
    Progress,
    QcSettings,
    RunConfig,
)

_FOR_BOTH_FILES = ["exclude", "update_sex", "chr_set", "hard_call_threshold"]
"""The reading options that apply to common SNPs too. Their samples are those that the genes keep."""
_FOR_THE_SAME_FILES = ["min_gq", "min_dp", "bgen_ref", "sample"]
"""These apply to them only if they come from the genes' own files, since an array has no GQ or DP."""


@dataclass(frozen=True)
class _SharedExclusions(VariantSelection):
    """The selection from one of two sets of genotypes. A list to exclude need match in only one of them."""

    unmatched: dict[Path | None, int] = field(default_factory=dict)
    """For each list that matched nothing in a set, the `id` of its selection. Both hold this one object."""

    def describe_matches(self, sites: Sites) -> list[str]:
        notes = []
        for each in self.lists:
            try:
                notes.append(each.describe_matches(sites))
            except InputError:
                missed_first = self.unmatched.setdefault(each.listing.path, id(self))
                if each.listing.option != "exclude" or missed_first != id(self):
                    raise
        return notes


def open_common_snps(config: RunConfig, genotypes: Genotypes) -> tuple[Genotypes, Genotypes]:
    """Return the genes' genotypes and the common SNPs', which share the lists of variants to exclude."""
    common, selection = config.common, config.cohort.selection
    are_same = {each.resolve() for each in common.common_snps} <= {
        each.resolve() for each in config.cohort.genotypes
    }
    options = {name: getattr(selection, name) for name in _FOR_BOTH_FILES + _FOR_THE_SAME_FILES * are_same}
    arrays = read_genotypes(
        common.common_snps, extract=common.common_extract, threads=genotypes.threads, **options
    )
    check_build(arrays.paths[0], arrays.build, genotypes.build)
    if (selection.min_gq or selection.min_dp) and not are_same:
        note = "--min-gq and --min-dp apply only to the genes' genotypes."
        arrays = replace(arrays, opening_notes=[*arrays.opening_notes, note])
    unmatched: dict[Path | None, int] = {}
    genotypes, arrays = (
        replace(each, selection=_SharedExclusions(**vars(each.selection), unmatched=unmatched))
        for each in (genotypes, arrays)
    )
    return genotypes, arrays


def common_snp_qc(least_maf: float | None, genes: CollapseSettings) -> QcSettings:
    qc = QcSettings.for_snps(maf=max(COMMON_MAF, genes.largest_maf) if least_maf is None else least_maf)
    if qc.maf < genes.largest_maf:
        raise InputError(
            f"With `common_maf={qc.maf:g}` below `max_maf={genes.largest_maf:g}`, one variant could be a SNP "
            "and part of a burden. Raise the first, or lower the second."
        )
    return qc


def burdens_and_snps(
    make_burdens: Callable[[Trait], Features],
    arrays: Genotypes,
    typed: pd.Index[str],
    qc: QcSettings,
    progress: Progress | None,
    trait: Trait,
) -> Features:
    """Make genes' burdens and the common SNPs of `arrays`, on the samples that have both."""
    trait = trait.only_samples(typed, "--common-snps has no calls")
    burdens = make_burdens(trait)
    snps = snp_features(arrays, trait.for_samples(burdens.samples), qc=qc, progress=progress)
    notes = [f"Common SNPs: {note.replace('--extract', '--common-extract')}" for note in snps.counts["notes"]]
    excluded = snps.excluded[snps.excluded["kind"] != "sample"]
    joined = join_features(burdens, replace(snps, excluded=excluded, counts=snps.counts | {"notes": notes}))
    # Where one file gives both kinds, each pass drops the variants that the other uses.
    dropped = joined.excluded
    used = (dropped["kind"] == "variant") & dropped["id"].isin(joined.variants["variant"])
    return replace(joined, excluded=dropped[~used].reset_index(drop=True))
