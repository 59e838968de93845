"""The search written from its definitions, sample by sample. It shares no code with the product."""

import itertools
import math
from collections import defaultdict

import numpy as np


def cells_of(codes, combination, among=None):
    """The samples of each occupied cell, among those called at every feature."""
    rows = codes[list(combination)]
    called = (rows >= 0).all(axis=0) & (True if among is None else among)
    samples = np.flatnonzero(called)
    keys = (rows[:, samples].astype(int) * 10 ** np.arange(len(rows))[:, None]).sum(axis=0)
    return {key: samples[keys == key] for key in np.unique(keys)}


def cell_term(y, mu):
    n = len(y)
    if mu is None:
        return y.sum() ** 2 / n
    observed, expected, variance = y.sum(), mu.sum(), (mu * (1 - mu)).sum()
    g = sum(o * math.log(o / e) for o, e in [(observed, expected), (n - observed, n - expected)] if o > 0)
    return expected * (1 - expected / n) / variance * 2 * g


def dispersion(called, everyone, y, mu):
    """The called samples' residual variance over everyone's, each relative to what the deviance assumes."""

    def relative(rows):
        if mu is None:
            return y[rows].var()
        risks = mu[rows]
        assumed = y[rows].var() * np.mean(risks * (1 - risks)) / (risks.mean() * (1 - risks.mean()))
        return ((y - mu)[rows].var() + 1e-12) / (assumed + 1e-12)

    variances = np.ones(len(y)) if mu is None else mu * (1 - mu)
    return np.clip(
        relative(called) / relative(everyone), 1, variances[everyone].sum() / variances[called].sum()
    )


def deviance(codes, combination, y, mu, among=None, scaled=True):
    """`mu` is None for a quantitative trait."""
    cells = list(cells_of(codes, combination, among).values())
    if not cells:
        return 0.0
    terms = [cell_term(y[rows], None if mu is None else mu[rows]) for rows in [*cells, np.concatenate(cells)]]
    everyone = np.ones(len(y), bool) if among is None else among
    divisor = dispersion(np.concatenate(cells), everyone, y, mu) if scaled else 1
    return (math.fsum(terms[:-1]) - terms[-1]) / divisor


def gain(codes, combination, y, mu):
    parts = [
        deviance(codes, part, y, mu) for part in itertools.combinations(combination, len(combination) - 1)
    ]
    return deviance(codes, combination, y, mu) - (sum(parts) if len(combination) == 2 else max(parts))


def accuracy(codes, combination, y, mu, training=None, testing=None):
    """NaN if the tested samples lack a side."""
    residual = y - (0 if mu is None else mu)
    called = (codes[list(combination)] >= 0).all(axis=0)
    centred = residual - (residual[called].mean() if called.any() else 0)
    is_high = {
        key: centred[rows].sum() >= -1e-9 for key, rows in cells_of(codes, combination, training).items()
    }
    sums = defaultdict(float)
    for key, rows in cells_of(codes, combination, training if testing is None else testing).items():
        if key in is_high:
            sums["positive", is_high[key]] += centred[rows][residual[rows] > 0].sum()
            sums["negative", is_high[key]] -= centred[rows][residual[rows] <= 0].sum()
    positive, negative = (sums[side, True] + sums[side, False] for side in ("positive", "negative"))
    if min(positive, negative) <= 1e-8:
        return math.nan
    return (sums["positive", True] / positive + sums["negative", False] / negative) / 2


def score(kind, codes, combination, y, mu, among=None, scaled=True):
    if kind == "ig":
        return deviance(codes, combination, y, mu, among, scaled)
    return float(np.nan_to_num(accuracy(codes, combination, y, mu, among), nan=0.5))


def ranked(scores, digits=9):
    """Combinations by falling score; ties go to the first features."""
    return sorted(scores, key=lambda combination: (-round(scores[combination], digits), combination))


def screened(kind, codes, size, y, mu, among=None):
    own = {(feature,): score(kind, codes, (feature,), y, mu, among) for feature in range(len(codes))}
    return sorted(feature for (feature,) in ranked(own)[:size])


def collapse_by_effect(genes, y, mu, bins, among=None):
    """`genes` is a list of variants x samples minor-allele counts."""
    among = np.ones(len(y), bool) if among is None else among
    residual = y - (0 if mu is None else mu)
    residual = residual - residual[among].mean()

    def indicator_score(counts):
        return round(deviance((counts > 0).any(axis=0)[None].astype(int), (0,), y, mu, among), 9)

    burdens = []
    for counts in (gene.clip(0) for gene in genes):
        best, chosen = -math.inf, []
        for sign in (1, -1):
            variants = [
                v for v in range(len(counts)) if sign * residual[among & (counts[v] > 0)].sum() > 1e-8
            ]
            variants.sort(key=lambda v, counts=counts: -indicator_score(counts[[v]]))
            for length in range(1, len(variants) + 1):
                if (value := indicator_score(counts[variants[:length]])) > best:
                    best, chosen = value, variants[:length]
        burdens.append(np.minimum(counts[chosen].sum(axis=0), bins - 1))
    return np.array(burdens)
