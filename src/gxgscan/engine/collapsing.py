"""Effect-based collapsing: choose each gene's variants by their effect on the trait.

The variants that raise the trait are sorted by their own scores and added one at a time, and so are those
that lower it. After each addition, the table of carriers against non-carriers is scored. The gene keeps the
set that scored highest.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean

from gxgscan.engine.jit import Array, inline, kernel, pasted, routine
from gxgscan.engine.scores import (
    N_MEASURES,
    NEGATIVES,
    POSITIVES,
    RESIDUAL,
    TIE,
    VARIANCE,
    Residuals,
    add_sample,
    cell_deviance,
    whole_score,
)

_GRID = 2.0**30
"""Scores are rounded to steps of 1/`_GRID`, so that rounding errors cannot order tied variants."""


class Candidates(NamedTuple):
    """The variants of some genes that collapsing can choose from, and the carriers of each."""

    gene_starts: Array
    """The number of each gene's first variant, and then the number of variants."""
    variant_starts: Array
    """Where each variant's carriers start in `rows`, and then where the last one's end."""
    rows: Array
    """The carriers' sample numbers."""
    copies: Array
    """The number of minor alleles of each carrier in `rows`."""
    bins: int
    """The levels of a burden. The last holds all higher counts too."""


class _Scratch(NamedTuple):
    """The trait that variants are chosen by, and the working arrays for one gene."""

    residual: Array
    """Each sample's residual."""
    variance: Array
    """Each sample's variance, or zero for a sample outside the training set."""
    binary: bool
    total: Array
    """The measures of all training samples, as one cell."""
    carriers: Array
    """The measures of the carriers so far, as one cell."""
    own_score: Array
    """The score of each of the gene's variants alone."""
    ranked: Array
    """2 x variants: the gene's variants that raise the trait, and those that lower it, by falling score."""
    seen: Array
    """Whether each sample is already among the carriers."""


def _empty_scratch(
    candidates: Candidates, residuals: Residuals, residual: Array, variance: Array
) -> _Scratch:
    largest = int(np.diff(candidates.gene_starts).max())
    total, carriers = np.zeros((2, N_MEASURES))
    ranked, seen = np.empty((2, largest), np.int64), np.zeros(len(residual), bool)
    return _Scratch(residual, variance, residuals.binary, total, carriers, np.empty(largest), ranked, seen)


@pasted
def _carriers_of(candidates: Candidates, variant: int) -> Array:
    """Return the sample numbers of one variant's carriers."""
    return candidates.rows[candidates.variant_starts[variant] : candidates.variant_starts[variant + 1]]


@routine
def _sum_total(scratch: _Scratch) -> None:
    """Fill `scratch.total` from the residuals."""
    scratch.total[:] = 0
    for sample in range(len(scratch.residual)):
        if scratch.variance[sample] > 0:
            add_sample(scratch.total, scratch.residual[sample], scratch.variance[sample])


@routine
def _add_carriers(scratch: _Scratch, rows: Array, once: bool) -> float:
    """Add the samples `rows` to the carriers, and return the score of carriers against non-carriers.

    The score is in steps of the grid, and lacks the pooled term, which is constant. With `once`, the
    samples are marked so that they are not added again.
    """
    inside, total, binary = scratch.carriers, scratch.total, scratch.binary
    for sample in rows:
        if scratch.variance[sample] > 0 and not scratch.seen[sample]:
            add_sample(inside, scratch.residual[sample], scratch.variance[sample])
            scratch.seen[sample] = once
    score = cell_deviance(inside[POSITIVES], inside[NEGATIVES], inside[RESIDUAL], inside[VARIANCE], binary)
    score += cell_deviance(
        total[POSITIVES] - inside[POSITIVES],
        total[NEGATIVES] - inside[NEGATIVES],
        total[RESIDUAL] - inside[RESIDUAL],
        total[VARIANCE] - inside[VARIANCE],
        binary,
    )
    return float(np.rint(score * _GRID))


@inline
def _insert(ranked: Array, length: int, variant: int, own_score: Array) -> None:
    """Insert a variant into `ranked[:length]`, which is sorted by falling score. Ties keep their sequence."""
    while length and own_score[ranked[length - 1]] < own_score[variant]:
        ranked[length] = ranked[length - 1]
        length -= 1
    ranked[length] = variant


@routine
def _best_leading_variants(
    scratch: _Scratch, candidates: Candidates, first: int, ranked: Array
) -> tuple[float, int]:
    """Return the best score of the first so many variants of `ranked`, and how many they are.

    The variants are numbered from `first`, the gene's first variant.
    """
    scratch.carriers[:] = 0
    best, length = -np.inf, 0
    for place in range(len(ranked)):
        score = _add_carriers(scratch, _carriers_of(candidates, first + ranked[place]), boolean(True))
        if score > best:
            best, length = score, place + 1
    for variant in ranked:
        for sample in _carriers_of(candidates, first + variant):
            scratch.seen[sample] = False
    return best, length


@routine
def _choose_gene(scratch: _Scratch, candidates: Candidates, gene: int, directions: Array) -> None:
    """Set one gene's entries of `directions`, which is described at `choose_variants`."""
    first, stop = candidates.gene_starts[gene], candidates.gene_starts[gene + 1]
    mean = scratch.total[RESIDUAL] / (scratch.total[POSITIVES] + scratch.total[NEGATIVES])
    n_raising = n_lowering = 0
    carriers, ranked = scratch.carriers, scratch.ranked
    for variant in range(stop - first):
        directions[first + variant] = carriers[:] = 0
        rows = _carriers_of(candidates, first + variant)
        scratch.own_score[variant] = _add_carriers(scratch, rows, boolean(False))
        excess = carriers[RESIDUAL] - mean * (carriers[POSITIVES] + carriers[NEGATIVES])
        if excess > TIE:
            _insert(ranked[0], n_raising, variant, scratch.own_score)
            n_raising += 1
        elif excess < -TIE:
            _insert(ranked[1], n_lowering, variant, scratch.own_score)
            n_lowering += 1
    raising, n_raising = _best_leading_variants(scratch, candidates, first, ranked[0, :n_raising])
    lowering, n_lowering = _best_leading_variants(scratch, candidates, first, ranked[1, :n_lowering])
    for variant in ranked[0, :n_raising] if raising >= lowering else ranked[1, :n_lowering]:
        directions[first + variant] = 1 if raising >= lowering else -1


@routine
def _add_burden(candidates: Candidates, gene: int, directions: Array, codes: Array) -> None:
    """Add the binned burden of a gene's chosen variants to `codes`, which has one code for each sample."""
    for variant in range(candidates.gene_starts[gene], candidates.gene_starts[gene + 1]):
        if directions[variant]:
            for at in range(candidates.variant_starts[variant], candidates.variant_starts[variant + 1]):
                sample = candidates.rows[at]
                codes[sample] = min(codes[sample] + candidates.copies[at], candidates.bins - 1)


@kernel
def _choose(scratch: _Scratch, candidates: Candidates, directions: Array) -> None:
    """Fill `directions` for `choose_variants`."""
    _sum_total(scratch)
    for gene in range(len(candidates.gene_starts) - 1):
        _choose_gene(scratch, candidates, gene, directions)


def choose_variants(candidates: Candidates, residuals: Residuals, training: Array | None = None) -> Array:
    """Return each variant's direction, as int8.

    It is 1 if the variant is chosen as raising the trait, -1 if as lowering it, and otherwise 0. `training`
    flags the samples to choose by, which are all of them if it is None.
    """
    variance = residuals.weights[VARIANCE] * (1 if training is None else training)
    directions = np.zeros(len(candidates.variant_starts) - 1, np.int8)
    _choose(
        _empty_scratch(candidates, residuals, residuals.weights[RESIDUAL], variance), candidates, directions
    )
    return directions


@kernel
def _fill_burdens(candidates: Candidates, genes: Array, directions: Array, codes: Array) -> None:
    """Fill `codes` (genes x samples, zeros) for `chosen_burdens`."""
    for row in range(len(genes)):
        _add_burden(candidates, genes[row], directions, codes[row])


def chosen_burdens(candidates: Candidates, genes: Array, directions: Array, n_samples: int) -> Array:
    """Return genes x samples (int8): the binned burden of the variants whose direction is not 0."""
    codes = np.zeros((len(genes), n_samples), np.int8)
    _fill_burdens(candidates, np.array(genes, np.int64), directions, codes)
    return codes


class _RechosenScores(NamedTuple):
    """The combination that `score_rechosen` scores, the working arrays for one draw, and the result."""

    genes: Array
    fixed_cell: Array
    directions: Array
    codes: Array
    """Genes x samples: the burdens in this draw."""
    table: Array
    """Cells x measures: the table in this draw. Its last cell, number -1, has the missing calls."""
    cells: Array
    """The numbers of the other cells."""
    scores: Array


@kernel
def _score_rechosen(
    scratch: _Scratch, candidates: Candidates, residuals: Residuals, responses: Array, out: _RechosenScores
) -> None:
    """Fill `out.scores` with one score for each row of `responses` (draws x samples)."""
    for draw in range(len(responses)):
        for sample in range(len(scratch.residual)):
            scratch.residual[sample] = responses[draw, sample] - residuals.fitted[sample]
        _sum_total(scratch)
        out.codes[:], out.table[:] = 0, 0
        for digit in range(len(out.genes)):
            _choose_gene(scratch, candidates, out.genes[digit], out.directions)
            _add_burden(candidates, out.genes[digit], out.directions, out.codes[digit])
        for sample in range(len(scratch.residual)):
            cell = out.fixed_cell[sample]
            for digit in range(len(out.genes) if cell >= 0 else 0):
                cell = cell * candidates.bins + out.codes[digit, sample]
            add_sample(out.table[cell], scratch.residual[sample], scratch.variance[sample])
        out.scores[draw] = whole_score(out.table, out.cells, scratch.binary, residuals.statistic)


def score_rechosen(
    candidates: Candidates,
    genes: Array,
    residuals: Residuals,
    responses: Array,
    fixed_cell: Array | None = None,
) -> Array:
    """Return the score of the combination of `genes` in each of `responses` (draws x samples).

    The variants are chosen anew in every draw. `fixed_cell` holds each sample's cell in the combination's
    features that are not genes, or -1 to leave the sample out.
    """
    n_samples = responses.shape[1]
    fixed_cell = np.zeros(n_samples, np.int64) if fixed_cell is None else fixed_cell
    n_cells = (max(fixed_cell.max(), 0) + 1) * candidates.bins ** len(genes)
    out = _RechosenScores(
        np.array(genes, np.int64),
        fixed_cell,
        np.zeros(len(candidates.variant_starts) - 1, np.int8),
        np.zeros((len(genes), n_samples), np.int8),
        np.zeros((n_cells + 1, N_MEASURES)),
        np.arange(n_cells),
        np.empty(len(responses)),
    )
    scratch = _empty_scratch(candidates, residuals, np.empty(n_samples), residuals.weights[VARIANCE])
    _score_rechosen(scratch, candidates, residuals, np.array(responses, np.float64), out)
    return out.scores
