"""Work out who is related from the parents that a .fam or .psam names."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array, eye_array, triu

from gxgscan.errors import InputError
from gxgscan.io.tables import first_known
from gxgscan.structure.kinship import LEAST_RELATIONSHIP, Pairs

_NO_PARENT = ["0", "", ".", "NA", "-9"]
_MOST_GENERATIONS = 200
_MOST_PEDIGREE_PAIRS = 50_000_000


def pedigree_pairs(table: pd.DataFrame | None, samples: pd.Index[str]) -> Pairs | None:
    """Return the relatives that a .fam or .psam names, also through parents who have no genotypes.

    Returns None if it names no parents. A pedigree that is circular, or too large, is an `InputError`.
    """
    names = [] if table is None else [first_known(table.columns, [each]) for each in ("iid", "pat", "mat")]
    if table is None or not all(names) or table[names[1:]].isin(_NO_PARENT).all(axis=None):
        return None
    ids, fathers, mothers = (table[name] for name in names)
    family = (
        table[name] + " " if (name := first_known(table.columns, ["fid"])) else pd.Series("", table.index)
    )
    # A parent belongs to the child's family, unless the file has no families or places that one ID elsewhere.
    family = family.mask(np.full(len(family), family.is_unique and ids.is_unique), "")
    own = family + ids
    elsewhere = dict(zip(ids, own, strict=True)) if ids.is_unique else {}
    parents = [
        each.map(elsewhere).astype(str).fillna(family + each).mask(each.isin(_NO_PARENT))
        for each in (fathers, mothers)
    ]
    people, everyone = pd.factorize(pd.concat([own, *parents]))
    child, parent = np.tile(people[: len(own)], 2), people[len(own) :]
    known, size = parent >= 0, len(everyone)
    inherited = csr_array((np.full(known.sum(), 0.5), (child[known], parent[known])), shape=(size, size))
    # Each person's genome is a sum over their ancestors' own Mendelian sampling (Henderson 1976).
    shares = step = csr_array(eye_array(size))[people[table.index.get_indexer(samples)]]
    for generation in range(_MOST_GENERATIONS + 1):
        if not (step := step @ inherited).nnz:
            break
        if generation == _MOST_GENERATIONS:
            raise InputError("someone is their own ancestor")
        shares = shares + step
    shares.data[shares.data < 0.01] = 0
    shares.eliminate_zeros()
    if (np.bincount(shares.indices).astype(np.int64) ** 2).sum() > 2 * _MOST_PEDIGREE_PAIRS:
        raise InputError("its families are too large")
    matrix = shares @ diags_array((1 - inherited.sum(axis=1) / 2).clip(min=0.5)) @ shares.T
    scale = diags_array(matrix.diagonal() ** -0.5)
    upper = triu(scale @ matrix @ scale, 1, format="coo")
    close = upper.data >= LEAST_RELATIONSHIP
    return Pairs.of(len(samples), upper.row[close], upper.col[close], upper.data[close].round(12))
