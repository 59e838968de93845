"""Each variant as a feature of its own."""

from __future__ import annotations

from dataclasses import asdict
from typing import cast

import numpy as np
import pandas as pd

from gxgscan.data import MISSING, Codes, Features, Trait
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.cohort import Progress
from gxgscan.io.genotypes.table import UNNAMED_ALLELES
from gxgscan.qc import QcSettings
from gxgscan.qc.variants import run_qc

UNPLACED = ["", "0"]


def snp_features(
    genotypes: Genotypes, trait: Trait, *, qc: QcSettings | None = None, progress: Progress | None = None
) -> Features:
    """One feature per variant, on the samples that have the trait. Its levels are copies of the minor allele.

    A table that names no alleles keeps its own codes, as nothing else would tell its levels apart.
    `qc` defaults to `QcSettings.for_snps()`, which drops only constant variants and failed records.
    """
    qc = qc or QcSettings.for_snps()
    cleaned = run_qc(genotypes, trait, qc, as_snps=True, progress=progress)
    variants, codes = cleaned.table, cast(Codes, cleaned.codes)
    for row in np.flatnonzero(variants["minor_is_ref"] & (variants["alt"] == UNNAMED_ALLELES[1])):
        np.subtract(2, codes[row], out=codes[row], where=codes[row] != MISSING)

    chrom = variants["chrom"].mask(variants["chrom"].isin(UNPLACED))
    pos = variants["pos"].astype("Int64").mask(chrom.isna() | (variants["pos"] == 0))
    names = variants["variant"]
    table = pd.DataFrame(
        {"feature": names, "kind": "snp", "chrom": chrom, "start": pos, "end": pos, "n_variants": 1}
    )
    behind = variants.assign(feature=names, chrom=chrom, pos=pos)
    return Features(
        table,
        cleaned.samples,
        codes,
        variants=behind[["feature", "variant", "chrom", "pos", "ref", "alt", "minor_allele", "maf", "mac"]],
        excluded=cleaned.excluded[["kind", "id", "reason"]],
        counts=cleaned.counts,
        settings={"qc": asdict(qc), "selection": genotypes.settings},
    )
