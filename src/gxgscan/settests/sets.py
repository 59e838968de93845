"""Which sets are tested: the genes or listed pairs of genes that are within the limits of size."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from gxgscan.data import Codes, Integers, SparseCodes
from gxgscan.errors import InputError
from gxgscan.features.targets import FeatureFinder
from gxgscan.io.tables import read_rows
from gxgscan.settings import (
    FilePath,
)

MAX_SET_VARIANTS = 5000
"""SKAT's work grows with the cube of a set's variants."""
MAX_CARRIER_CALLS = 100_000_000
MAX_SHARED_CARRIERS = 20_000_000
"""These two bound a set's memory. Only common variants, or a biobank's largest genes, pass them."""


def read_pairs(pairs: FilePath | Sequence[FilePath | Sequence[str]]) -> list[Sequence[str]]:
    """Return the listed pairs, with each file replaced by its lines."""
    listed: list[Sequence[str]] = []
    for entry in [pairs] if isinstance(pairs, str | os.PathLike) else pairs:
        listed += read_rows(entry) if isinstance(entry, str | os.PathLike) else [entry]
    if not listed or not all(map(len, listed)):
        raise InputError("The list of gene pairs is empty, or has an empty row; give two gene names per row.")
    return listed


def pool_pairs(
    listed: list[Sequence[str]], genes: dict[str, Integers]
) -> tuple[dict[str, Integers], dict[str, str], dict[str, int]]:
    """Return each pair's rows of the variants, why the other pairs are left out, and the list's counts."""
    finder = FeatureFinder(list(genes))
    find, listed = finder.find, finder.without_padding(listed)
    if not listed:
        raise InputError("The list of gene pairs has only a header; give two gene names per row.")
    sets, skipped, n_matched = {}, {}, 0
    for pair in listed:
        if absent := [name for name in pair if find(name) is None]:
            skipped[",".join(pair)] = f"{absent[0]} is not among the genes with rare variants"
        else:
            names = sorted({str(find(name)) for name in pair})
            sets[",".join(names)] = np.unique(np.concatenate([genes[name] for name in names]))
            n_matched += 1
    counts = {
        "pairs_listed": len(listed),
        "pairs_matched": n_matched,
        "pairs_repeated": n_matched - len(sets),
    }
    return sets, skipped, counts


def past_a_limit(counts: Codes | SparseCodes, with_spa: bool) -> str | None:
    """Return the reason why a set is too large to test, or None if it is not."""
    counts = csr_array(counts)
    if counts.shape[0] > MAX_SET_VARIANTS:
        return f"more than {MAX_SET_VARIANTS:,} variants"
    carried = np.unique(counts.indices[counts.data > 0], return_counts=True)[1]
    if len(carried) * counts.shape[0] > MAX_CARRIER_CALLS:
        return f"carriers x variants is above {MAX_CARRIER_CALLS:,}"
    if with_spa and carried @ (carried - 1) > 2 * MAX_SHARED_CARRIERS:
        return f"SPA's pairs of variants share more than {MAX_SHARED_CARRIERS:,} carriers"
    return None
