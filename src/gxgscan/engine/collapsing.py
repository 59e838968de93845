"""Effect-based collapsing: choose each gene's variants by their effect on a phenotype.

In each direction the variants are sorted by their own score and added in turn. The gene keeps the
prefix whose carrier indicator scores highest.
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
    cell_deviance,
    tally,
    whole_score,
)

_STEPS = 2.0**30
"""Scores are compared on this grid, so that rounding cannot order tied variants."""


class Candidates(NamedTuple):
    """The variants of some genes, and the carriers of each."""

    gene_starts: Array
    variant_starts: Array
    rows: Array
    copies: Array
    bins: int


class _Work(NamedTuple):
    residual: Array
    variance: Array
    """Zero for a sample that is not to be learnt from."""
    binary: bool
    total: Array
    carriers: Array
    own_score: Array
    """By variant of the gene; its sign is the direction."""
    ranked: Array
    seen: Array


def _work(candidates: Candidates, samples: Residuals, residual: Array, variance: Array) -> _Work:
    largest = int(np.diff(candidates.gene_starts).max())
    total, carriers = np.zeros((2, N_MEASURES))
    ranked, seen = np.empty((2, largest), np.int64), np.zeros(len(residual), bool)
    return _Work(residual, variance, samples.scoring.binary, total, carriers, np.empty(largest), ranked, seen)


@pasted
def _carriers_of(candidates: Candidates, variant: int) -> Array:
    return candidates.rows[candidates.variant_starts[variant] : candidates.variant_starts[variant + 1]]


@routine
def _sum_total(work: _Work) -> None:
    work.total[:] = 0
    for sample in range(len(work.residual)):
        if work.variance[sample] > 0:
            tally(work.total, work.residual[sample], work.variance[sample])


@routine
def _add_carriers(work: _Work, rows: Array, once: bool) -> float:
    """Add samples to the carriers, and score the indicator, leaving out the constant pooled term."""
    inside, total = work.carriers, work.total
    for sample in rows:
        if work.variance[sample] > 0 and not work.seen[sample]:
            tally(inside, work.residual[sample], work.variance[sample])
            work.seen[sample] = once
    score = cell_deviance(
        inside[POSITIVES], inside[NEGATIVES], inside[RESIDUAL], inside[VARIANCE], work.binary
    )
    score += cell_deviance(
        total[POSITIVES] - inside[POSITIVES],
        total[NEGATIVES] - inside[NEGATIVES],
        total[RESIDUAL] - inside[RESIDUAL],
        total[VARIANCE] - inside[VARIANCE],
        work.binary,
    )
    return float(np.rint(score * _STEPS))


@inline
def _insert(ranked: Array, length: int, variant: int, own_score: Array) -> None:
    """Keep `ranked` by falling score, and the first variant first among equals."""
    while length and own_score[ranked[length - 1]] < own_score[variant]:
        ranked[length] = ranked[length - 1]
        length -= 1
    ranked[length] = variant


@routine
def _best_prefix(work: _Work, candidates: Candidates, first: int, ranked: Array) -> tuple[float, int]:
    work.carriers[:] = 0
    best, length = -np.inf, 0
    for place in range(len(ranked)):
        score = _add_carriers(work, _carriers_of(candidates, first + ranked[place]), boolean(True))
        if score > best:
            best, length = score, place + 1
    for variant in ranked:
        for sample in _carriers_of(candidates, first + variant):
            work.seen[sample] = False
    return best, length


@routine
def _choose_gene(work: _Work, candidates: Candidates, gene: int, directions: Array) -> None:
    first, stop = candidates.gene_starts[gene], candidates.gene_starts[gene + 1]
    mean = work.total[RESIDUAL] / (work.total[POSITIVES] + work.total[NEGATIVES])
    n_raising = n_lowering = 0
    for variant in range(stop - first):
        directions[first + variant] = work.carriers[:] = 0
        work.own_score[variant] = _add_carriers(
            work, _carriers_of(candidates, first + variant), boolean(False)
        )
        excess = work.carriers[RESIDUAL] - mean * (work.carriers[POSITIVES] + work.carriers[NEGATIVES])
        if excess > TIE:
            _insert(work.ranked[0], n_raising, variant, work.own_score)
            n_raising += 1
        elif excess < -TIE:
            _insert(work.ranked[1], n_lowering, variant, work.own_score)
            n_lowering += 1
    raising, n_raising = _best_prefix(work, candidates, first, work.ranked[0, :n_raising])
    lowering, n_lowering = _best_prefix(work, candidates, first, work.ranked[1, :n_lowering])
    for variant in work.ranked[0, :n_raising] if raising >= lowering else work.ranked[1, :n_lowering]:
        directions[first + variant] = 1 if raising >= lowering else -1


@routine
def _add_burden(candidates: Candidates, gene: int, directions: Array, codes: Array) -> None:
    for variant in range(candidates.gene_starts[gene], candidates.gene_starts[gene + 1]):
        if directions[variant]:
            for at in range(candidates.variant_starts[variant], candidates.variant_starts[variant + 1]):
                sample = candidates.rows[at]
                codes[sample] = min(codes[sample] + candidates.copies[at], candidates.bins - 1)


@kernel
def _choose(work: _Work, candidates: Candidates, directions: Array) -> None:
    _sum_total(work)
    for gene in range(len(candidates.gene_starts) - 1):
        _choose_gene(work, candidates, gene, directions)


def choose_variants(candidates: Candidates, samples: Residuals, training: Array | None = None) -> Array:
    """For each variant: 1 if chosen as raising the trait, -1 if chosen as lowering it, else 0."""
    variance = samples.weights[VARIANCE] * (1 if training is None else training)
    directions = np.zeros(len(candidates.variant_starts) - 1, np.int8)
    _choose(_work(candidates, samples, samples.weights[RESIDUAL], variance), candidates, directions)
    return directions


@kernel
def _fill_burdens(candidates: Candidates, genes: Array, directions: Array, codes: Array) -> None:
    for row in range(len(genes)):
        _add_burden(candidates, genes[row], directions, codes[row])


def chosen_burdens(candidates: Candidates, genes: Array, directions: Array, n_samples: int) -> Array:
    """Genes x samples: the binned burden of the chosen variants."""
    codes = np.zeros((len(genes), n_samples), np.int8)
    _fill_burdens(candidates, np.array(genes, np.int64), directions, codes)
    return codes


class _Rechosen(NamedTuple):
    genes: Array
    fixed_cell: Array
    directions: Array
    codes: Array
    table: Array
    cells: Array
    scores: Array


@kernel
def _score_rechosen(
    work: _Work, candidates: Candidates, samples: Residuals, responses: Array, out: _Rechosen
) -> None:
    for draw in range(len(responses)):
        for sample in range(len(work.residual)):
            work.residual[sample] = responses[draw, sample] - samples.fitted[sample]
        _sum_total(work)
        out.codes[:], out.table[:] = 0, 0
        for digit in range(len(out.genes)):
            _choose_gene(work, candidates, out.genes[digit], out.directions)
            _add_burden(candidates, out.genes[digit], out.directions, out.codes[digit])
        for sample in range(len(work.residual)):
            cell = out.fixed_cell[sample]
            if cell >= 0:
                for digit in range(len(out.genes)):
                    cell = cell * candidates.bins + out.codes[digit, sample]
                tally(out.table[cell], work.residual[sample], work.variance[sample])
        out.scores[draw] = whole_score(out.table, out.cells, work.binary, samples.scoring.by_accuracy)


def score_rechosen(
    candidates: Candidates,
    genes: Array,
    samples: Residuals,
    responses: Array,
    fixed_cell: Array | None = None,
) -> Array:
    """One combination's score for each of `responses` (draws x samples), its variants chosen anew.

    `fixed_cell` is each sample's cell in the features that are not genes, or -1 to leave it out.
    """
    n_samples = responses.shape[1]
    fixed_cell = np.zeros(n_samples, np.int64) if fixed_cell is None else fixed_cell
    n_cells = (max(fixed_cell.max(), 0) + 1) * candidates.bins ** len(genes)
    out = _Rechosen(
        np.array(genes, np.int64),
        fixed_cell,
        np.zeros(len(candidates.variant_starts) - 1, np.int8),
        np.zeros((len(genes), n_samples), np.int8),
        np.zeros((n_cells, N_MEASURES)),
        np.arange(n_cells),
        np.empty(len(responses)),
    )
    work = _work(candidates, samples, np.empty(n_samples), samples.weights[VARIANCE])
    _score_rechosen(work, candidates, samples, np.array(responses, np.float64), out)
    return out.scores
