"""Make each variant a feature of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from gxgscan.data import MISSING, Codes, Features, Trait
from gxgscan.features.snp_genes import labelled_snps
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.spelling import PLACEHOLDER_ALLELES
from gxgscan.qc import QcSettings, quality_control, require_opened
from gxgscan.qc.filters import CALL_CHECKS
from gxgscan.qc.markers import UNKNOWN_CHROMOSOMES
from gxgscan.settings import FilePath, Progress, SnpSettings, as_json, as_tuple

_VARIANT_COLUMNS = ["feature", "variant", "chrom", "pos", "cm", "ref", "alt", "minor_allele", "maf", "mac"]


def snp_features(
    genotypes: Genotypes,
    trait: Trait,
    *,
    genes: FilePath | Sequence[FilePath] | None = None,
    where: str | None = None,
    qc: QcSettings | None = None,
    progress: Progress | None = None,
) -> Features:
    """Make one feature of each variant. Its levels are the copies of the minor allele.

    A genotype table that names no alleles keeps its own codes, as nothing else would tell its levels apart.

    Parameters
    ----------
    genotypes, trait
        What `read_genotypes` and `read_trait` return. Frequencies and QC use the samples that are in both.
    genes
        Gene files, as for `collapse`. The table then has a column `gene`.
    where
        Keep only SNPs whose INFO or annotation fields pass, such as `"R2 > 0.8"`.
    qc
        By default `QcSettings.for_snps()`, which drops only constant variants and failed records.
    progress
        A function that is called with the name of a stage and the share of it that is done.

    Returns
    -------
    Features
        `codes` is a variants x samples int8 array of 0, 1 and 2, with -1 for a missing call.
    """
    require_opened(genotypes, trait)
    options, qc = SnpSettings(as_tuple(genes), where), qc or QcSettings.for_snps()
    decode = partial(quality_control, trait=trait, qc=qc, as_snps=True, progress=progress)
    passed = labelled_snps(genotypes, options, decode)
    variants, codes = passed.table, cast(Codes, passed.minor_counts)
    for row in np.flatnonzero(variants["minor_is_ref"] & (variants["alt"] == PLACEHOLDER_ALLELES[1])):
        np.subtract(2, codes[row], out=codes[row], where=codes[row] != MISSING)

    table, listed = snp_tables(variants)
    return Features(
        table,
        passed.samples,
        codes,
        variants=listed,
        excluded=passed.excluded[["kind", "id", "reason"]],
        counts=passed.counts,
        settings=as_json(options) | {"qc": asdict(qc), "selection": genotypes.settings},
        markers=passed.markers,
        remake=partial(snp_features, genotypes, qc=qc, **vars(options)),
    )


def snp_tables(variants: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `Features.table` and `Features.variants` for the SNPs of a `Variants.table`."""
    chrom = variants["chrom"].mask(variants["chrom"].isin(UNKNOWN_CHROMOSOMES))
    pos = variants["pos"].astype("Int64").mask(chrom.isna() | (variants["pos"] == 0))
    names = variants["variant"]
    table = pd.DataFrame(
        {"feature": names, "kind": "snp", "chrom": chrom, "start": pos, "end": pos, "n_variants": 1}
    ).join(variants.filter(["call_rate", "cm", "gene"]))
    listed = variants.assign(feature=names, chrom=chrom, pos=pos)
    return table, listed.filter([*_VARIANT_COLUMNS, *CALL_CHECKS])
