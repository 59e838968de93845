"""The common variants near some genes, which are read only when a follow-up asks for them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Features
from gxgscan.features.snps import snp_tables
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.calls import Calls, Sites, in_use
from gxgscan.io.genotypes.selection import VariantSelection, regions_in_table, unique_names
from gxgscan.qc.variants import decode_variants, variant_table
from gxgscan.settings import QcSettings


def nearby_variants(
    genotypes: Genotypes, qc: QcSettings, regions: pd.DataFrame, samples: pd.Index[str]
) -> Features:
    """Read the variants within `regions` (`chrom`, `start`, `end`) that pass `qc`, as SNP features.

    Of the user's lists of variants only `exclude` applies: a common variant can confound a gene whether or
    not it was chosen for the search. The features are on `samples`, in their order, and there may be none.
    """
    excluded = [each for each in genotypes.selection.lists if each.listing.option == "exclude"]
    selection = VariantSelection([regions_in_table(regions), *excluded], is_partial=True)

    def passed(calls: Calls, _: Any) -> tuple[Sites, Codes]:
        inside = selection.lists[0].holds(calls.sites)
        return calls.sites[inside], calls.rows(in_use(calls.sites)).dense()

    blocks, _ = decode_variants(replace(genotypes, selection=selection), samples, passed, qc=qc, as_snps=True)
    sites, codes = map(np.concatenate, zip(*blocks, strict=True))
    kept, names = in_use(sites), np.array(unique_names(sites), dtype=object)
    table, variants = snp_tables(variant_table(sites[kept], pd.array(names[kept], "str"), pd.DataFrame()))
    return Features(table, samples, codes, variants)
