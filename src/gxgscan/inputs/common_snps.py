"""The second set of genotypes of `common_snps`, whose SNPs are searched against the genes' burdens."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from gxgscan.data import Features, Trait
from gxgscan.errors import InputError
from gxgscan.features import join_features
from gxgscan.features.snps import snp_features
from gxgscan.io.builds import check_build
from gxgscan.io.genotypes import Genotypes, read_genotypes
from gxgscan.io.genotypes.calls import Sites
from gxgscan.io.genotypes.lists import Listing
from gxgscan.io.genotypes.selection import VariantSelection
from gxgscan.io.tables import examples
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

    def _may_match_nothing(self, listing: Listing, sites: Sites) -> bool:
        if super()._may_match_nothing(listing, sites):
            return True
        return listing.option == "exclude" and self.unmatched.setdefault(listing.path, id(self)) == id(self)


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
    """Return the common SNPs' QC. Its frequency limit keeps out every variant that may be in a burden."""
    qc = QcSettings.for_snps(maf=max(COMMON_MAF, genes.largest_maf) if least_maf is None else least_maf)
    if qc.maf < genes.largest_maf:
        raise InputError(
            f"With `common_maf={qc.maf:g}` below `max_maf={genes.largest_maf:g}`, one variant could be a SNP "
            "and part of a burden. Raise the first, or lower the second."
        )
    return qc


def burdens_and_snps(
    make_burdens: Callable[[Trait], Features],
    genotypes: Genotypes,
    arrays: Genotypes,
    qc: QcSettings,
    progress: Progress | None,
    trait: Trait,
) -> Features:
    """Make genes' burdens and the common SNPs of `arrays`, on the samples that have both."""
    if not arrays.samples.isin(genotypes.samples).any():
        raise InputError(
            f"{arrays.paths[0]}, given as `common_snps`, shares no sample with {genotypes.paths[0]}. "
            f"It has {examples(arrays.samples)}, and that file has {examples(genotypes.samples)}. "
            "Write the IDs alike."
        )
    typed = arrays.samples.union(list(genotypes.unselected))
    trait = trait.only_samples(typed, "--common-snps has no calls")
    burdens = make_burdens(trait)
    try:
        snps = snp_features(arrays, trait.for_samples(burdens.samples), qc=qc, progress=progress)
    except InputError as error:
        message = str(error).replace("`extract`", "`common_extract`").replace("`maf`", "`common_maf`")
        raise type(error)(message) from None
    notes = [f"Common SNPs: {note.replace('--extract', '--common-extract')}" for note in snps.counts["notes"]]
    excluded = snps.excluded[snps.excluded["kind"] != "sample"]
    joined = join_features(burdens, replace(snps, excluded=excluded, counts=snps.counts | {"notes": notes}))
    # Where one file gives both kinds, each pass drops the variants that the other uses.
    dropped = joined.excluded
    used = (dropped["kind"] == "variant") & dropped["id"].isin(joined.variants["variant"])
    return replace(joined, excluded=dropped[~used].reset_index(drop=True))
