"""Lead variants that are no features: common ones near a gene, and a gene's own that act unlike the rest."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from gxgscan.data import Codes, Combination, Features, row_chunks
from gxgscan.features.composition import FeatureVariants
from gxgscan.followup.linkage import LINKED_DISTANCE, UNPLACED, places
from gxgscan.models import NullModel
from gxgscan.models.cells import dosages, reciprocal
from gxgscan.search.main_effects import select_forwards
from gxgscan.settings import FEWEST_PEOPLE

MOST_OWN_LEADS = 20
NEARBY = 2 * LINKED_DISTANCE
"""Common variants within this distance of a gene are searched for a lead variant."""
_CODES_AT_A_TIME = 2**22


def nearby_leads(
    features: Features, candidates: Sequence[Combination], model: NullModel, alpha: float
) -> dict[str, Codes]:
    """Select forwards among the common variants near those candidate genes whose partner may be linked.

    Two features on different chromosomes cannot both tag one variant, so their genes need no reading.
    """
    pairs = {pair for each in candidates for pair in combinations(each, 2)}
    if features.nearby is None or not pairs:
        return {}
    found = places(features, sorted({row for pair in pairs for row in pair}))
    regions = {
        (chrom, max(np.nanmin(spans) - NEARBY, 1), np.nanmax(spans) + NEARBY)
        for first, second in pairs
        for chrom in (found[first].spans.keys() & found[second].spans.keys()) - {UNPLACED}
        for spans in (found[row].spans[chrom] for row in (first, second) if found[row].kind == "gene")
        if np.isfinite(spans).any()
    }
    if not regions:
        return {}
    table = pd.DataFrame(sorted(regions), columns=["chrom", "start", "end"]).astype(
        {"start": int, "end": int}
    )
    common = features.nearby(table, features.samples)
    n_samples, residuals = len(features.samples), model.response - model.fitted
    chunks = map(common.dense, row_chunks(len(common), n_samples, _CODES_AT_A_TIME))
    scores = np.concatenate([[], *(residuals @ dosages(chunk, n_samples) for chunk in chunks)])
    # Those with a chi-square below 9 cannot pass any correction.
    tried = np.argsort(-np.abs(scores), kind="stable")[: (scores**2 > 9 * (residuals @ residuals)).sum()]
    levels = ((row, common.dense([row])[0]) for row in tried.tolist())
    levels = ((row, codes) for row, codes in levels if (codes > 0).sum() >= FEWEST_PEOPLE)
    chosen, _ = select_forwards(levels, model, alpha / max(len(common), 1))
    return {common.names[row]: codes for row, codes in chosen.items()}


def leads_within_genes(
    features: Features, candidates: Sequence[Combination], model: NullModel, alpha: float
) -> dict[str, Codes]:
    """Return the variants whose carriers differ from their gene's other carriers, such as a founder allele.

    A burden takes all its variants to act alike. One that does not adds noise, and passes for an interaction
    with any feature that is commoner among its carriers. Only the candidates' genes are searched.
    """
    members = sorted({row for each in candidates for row in each})
    genes = [row for row in members if features.table["kind"].iloc[row] == "gene"]
    if features.minor_counts is None or not genes:
        return {}
    parts, moments = (
        FeatureVariants(features),
        np.column_stack([model.response - model.fitted, model.variances]),
    )
    variants, chi_squares = [], []
    for gene in genes:
        own, is_carrier = parts.variants(gene), features.dense([gene])[0] > 0
        carried = (features.minor_counts[own] > 0).astype(np.float64)
        sums, variances, counts = np.asarray(
            carried[:, is_carrier] @ np.c_[moments[is_carrier], np.ones(is_carrier.sum())]
        ).T
        total, of_all = moments[is_carrier].sum(axis=0)
        shares = variances / max(of_all, 1e-12)
        is_tested = np.minimum(counts, is_carrier.sum() - counts) >= FEWEST_PEOPLE
        variants += own[is_tested].tolist()
        chi_squares += ((sums - shares * total) ** 2 * reciprocal(variances * (1 - shares)))[
            is_tested
        ].tolist()
    p = chdtrc(1, chi_squares)
    chosen = [variants[at] for at in np.argsort(p, kind="stable")[:MOST_OWN_LEADS] if p[at] <= alpha / len(p)]
    codes = features.minor_counts[chosen].toarray().clip(min=0)
    return dict(zip(features.variants["variant"].iloc[chosen], codes, strict=True))
