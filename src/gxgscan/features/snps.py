"""Make each variant a feature of its own."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from gxgscan.data import MISSING, Codes, Features, Trait
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.table import UNNAMED_ALLELES
from gxgscan.qc import QcSettings, quality_control
from gxgscan.qc.markers import UNPLACED
from gxgscan.settings import Progress


def snp_features(
    genotypes: Genotypes, trait: Trait, *, qc: QcSettings | None = None, progress: Progress | None = None
) -> Features:
    """Make one feature of each variant. Its levels are the copies of the minor allele.

    A genotype table that names no alleles keeps its own codes, as nothing else would tell its levels apart.

    Parameters
    ----------
    genotypes, trait
        What `read_genotypes` and `read_trait` return. Frequencies and QC use the samples that are in both.
    qc
        By default `QcSettings.for_snps()`, which drops only constant variants and failed records.
    progress
        A function that is called with the name of a stage and the share of it that is done.

    Returns
    -------
    Features
        `codes` is a variants x samples int8 array of 0, 1 and 2, with -1 for a missing call.
    """
    qc = qc or QcSettings.for_snps()
    passed = quality_control(genotypes, trait, qc, as_snps=True, progress=progress)
    variants, codes = passed.table, cast(Codes, passed.minor_counts)
    for row in np.flatnonzero(variants["minor_is_ref"] & (variants["alt"] == UNNAMED_ALLELES[1])):
        np.subtract(2, codes[row], out=codes[row], where=codes[row] != MISSING)

    chrom = variants["chrom"].mask(variants["chrom"].isin(UNPLACED))
    pos = variants["pos"].astype("Int64").mask(chrom.isna() | (variants["pos"] == 0))
    names = variants["variant"]
    table = pd.DataFrame(
        {"feature": names, "kind": "snp", "chrom": chrom, "start": pos, "end": pos, "n_variants": 1}
    ).assign(call_rate=variants["call_rate"])
    listed = variants.assign(feature=names, chrom=chrom, pos=pos)
    return Features(
        table,
        passed.samples,
        codes,
        variants=listed[["feature", "variant", "chrom", "pos", "ref", "alt", "minor_allele", "maf", "mac"]],
        excluded=passed.excluded[["kind", "id", "reason"]],
        counts=passed.counts,
        settings={"qc": asdict(qc), "selection": genotypes.settings},
        markers=passed.markers,
        remake=partial(snp_features, genotypes, qc=qc),
    )
