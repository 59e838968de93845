"""Each person's load of rare variants, which sequencing depth, batch or ancestry can shift for all genes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import ndtri

from gxgscan.data import Codes, Features, Flags, Floats, Integers, SparseCodes
from gxgscan.io.genotypes.calls import count_by_row, entry_rows
from gxgscan.models.algebra import project
from gxgscan.models.null import NullModel
from gxgscan.qc.markers import chromosome_numbers
from gxgscan.settings import RARE_MAF
from gxgscan.structure.markers import CALLS_AT_A_TIME, count_flags, is_widespread

FEWEST_FEATURES = 50
"""A load over fewer genes would absorb their own effects."""
RARE_CARRIERS = 0.1
"""A column of an array may be a gene's burden. It counts if at most this share of the samples carries it,
or if most columns are nearly as rare."""
ASSOCIATED_Z = 3.3
DISPERSED_Z = 4.5
"""A load is used if it is associated with the trait, or varies between people, by so many standard errors."""
STANDS_OUT = 0.002
"""A feature that leaves the load by chance becomes a false hit, so this error rate adds to the search's."""


def rare_loads(features: Features, fit: Callable[[], NullModel], *, of_snps: bool) -> dict[str, Floats]:
    """Return the loads that the null model needs, by name. Most cohorts need none.

    `fit` fits the trait on everything else. The load of the features themselves leaves out
    those that stand out from it, so that their effects stay whole. Only genes count, unless `of_snps`.
    """
    loads: dict[str, Floats] = {}
    codes, rest = _rare_codes(features, of_snps), _other_load(features)
    if codes.shape[0] < FEWEST_FEATURES and rest is None:
        return loads
    model = fit()
    residuals = model.response - model.fitted
    residuals = (residuals - residuals.mean()) / residuals.std()
    if codes.shape[0] >= FEWEST_FEATURES:
        codes = codes[np.flatnonzero(~_stand_out(codes, residuals))]
        load, half = _total(codes), _total(codes[: codes.shape[0] // 2])
        # The features' effects are clipped, so that a few strong ones do not pass for a shift of all.
        effects = _z_scores(codes, residuals).clip(-2, 2)
        is_shifted = min(abs(effects.sum()) / len(effects) ** 0.5, abs(_z(load, residuals))) > ASSOCIATED_Z
        one, other = (each - project(each, model.design) for each in (half, load - half))
        if is_shifted or _z(one, other) > DISPERSED_Z:
            loads["load"] = load
            residuals = _less(residuals, load)
    if rest is not None and abs(_z(rest, residuals)) > ASSOCIATED_Z:
        loads["load of other variants"] = rest
    return loads


def _rare_codes(features: Features, of_snps: bool) -> SparseCodes:
    """Return the codes of the load's features, with a missing call as 0."""
    table, n_samples = features.table, len(features.samples)
    is_gene, is_snp = ((table["kind"] == kind).to_numpy() for kind in ("gene", "snp"))
    if "burden_of" in table:  # A gene counts once, whatever its masks.
        is_gene = is_gene & (table["burden_of"].isna() | ~table["burden_of"].duplicated()).to_numpy()
    chromosomes, carriers = chromosome_numbers(table["chrom"]), _carriers(features.codes)
    # A limit within the range of an array's burdens would leave out the very ones that a shift had raised.
    unplaced = 0.5 if np.median(carriers) <= 2 * RARE_CARRIERS * n_samples else RARE_CARRIERS
    is_rare = of_snps & is_snp & (carriers <= np.where(chromosomes < 0, unplaced, 2 * RARE_MAF) * n_samples)
    if not is_widespread(np.bincount(chromosomes[is_rare & (chromosomes >= 0)])):
        is_rare &= chromosomes < 0  # The rare SNPs of a few regions lie on a few haplotypes.
    rows = np.flatnonzero((is_gene | is_rare) & (carriers > 0))
    if len(rows) < FEWEST_FEATURES:
        rows = rows[:0]
    parts = np.array_split(
        rows, 1 + isinstance(features.codes, np.ndarray) * len(rows) * n_samples // CALLS_AT_A_TIME
    )
    codes = csr_array(vstack([csr_array(features.codes[some]) for some in parts], format="csr"))
    codes.data.clip(min=0, out=codes.data)
    return codes


def _carriers(codes: Codes | SparseCodes) -> Integers:
    if not isinstance(codes, np.ndarray):
        return count_by_row(codes, codes.data > 0)
    return np.concatenate(
        [count_flags(some > 0) for some in np.array_split(codes, 1 + codes.size // CALLS_AT_A_TIME)]
    )


def _other_load(features: Features) -> Floats | None:
    """Return the load of the rare variants that are in no feature, if decoding has counted enough of them."""
    markers, counts = features.markers, features.minor_counts
    if not markers or markers.load is None or counts is None:
        return None
    is_own = ~features.variants["variant"].duplicated() & (features.variants["maf"] < RARE_MAF)
    rest = markers.load[markers.samples.get_indexer(features.samples)] - _total(
        counts[np.flatnonzero(is_own)]
    )
    return rest if rest.mean() >= 1 else None


def _stand_out(codes: SparseCodes, residuals: Floats) -> Flags:
    """Flag the features that are significant, by Bonferroni's correction, beside the load and its square."""
    load = _total(codes)
    rest = _less(_less(residuals, load), _less(load**2, load))
    return np.asarray(np.abs(_z_scores(codes, rest / rest.std())) > -ndtri(STANDS_OUT / 2 / codes.shape[0]))


def _z_scores(codes: SparseCodes, residuals: Floats) -> Floats:
    """Return each feature's score statistic against residuals with mean 0 and variance 1."""
    rows = entry_rows(codes)
    sums, squares = (np.bincount(rows, codes.data**power, codes.shape[0]) for power in (1, 2))
    return np.asarray(codes @ residuals / np.sqrt((squares - sums**2 / codes.shape[1]).clip(min=1e-9)))


def _total(codes: SparseCodes) -> Floats:
    return np.bincount(codes.indices, codes.data, codes.shape[1]).astype(np.float64)


def _z(first: Floats, second: Floats) -> float:
    """Return the correlation over its standard error."""
    spread = first.std() * second.std() * len(first) ** 0.5
    return float((first - first.mean()) @ (second - second.mean()) / spread) if spread > 0 else 0.0


def _less(values: Floats, term: Floats) -> Floats:
    term = term - term.mean()
    return np.asarray(values - term * (term @ values) / max(term @ term, 1e-9))
