"""Slow set tests, written from the formulas with loops and general-purpose quadrature."""

from itertools import combinations

import numpy as np
from scipy import integrate, stats

RHOS = [0, 0.01, 0.04, 0.09, 0.25, 0.5, 0.999]


def mixture_tail(q, weights):
    """Ruben's series of chi-square tails, whose terms are all positive."""
    smallest = weights.min()
    n_terms = int(60 * weights.max() / smallest + max(q, 0) / smallest) + 50
    sums = ((1 - smallest / weights) ** np.arange(1, n_terms)[:, None]).sum(axis=1)
    terms = [np.sqrt(smallest / weights).prod()]
    for k in range(1, n_terms):
        terms.append(sums[:k][::-1] @ terms / (2 * k))
    return terms @ stats.chi2.sf(q / smallest, len(weights) + 2 * np.arange(n_terms))


def skato(u, v, tail):
    def spectrum(matrix):
        values = np.linalg.eigvals(matrix).real
        return values[values > 1e-9 * np.trace(v)]

    ones = np.ones(len(u))
    kernels = [(1 - rho) * np.eye(len(u)) + rho for rho in RHOS]
    spectra = [spectrum(kernel @ v) for kernel in kernels]
    smallest = min(tail(u @ kernel @ u, each) for kernel, each in zip(kernels, spectra, strict=True))
    quantiles = []
    for each in spectra:
        f = (each**2).sum() ** 2 / (each**4).sum()
        quantiles.append(each.sum() + (stats.chi2.isf(smallest, f) - f) * np.sqrt((each**2).sum() / f))
    a, t = v @ ones, ones @ v @ ones
    rest = v - np.outer(a, a) / t
    weights, zeta = spectrum(rest), 4 * a @ rest @ a / t
    shrink = np.sqrt(2 * weights @ weights / (2 * weights @ weights + zeta))

    def integrand(z):
        room = min(
            (q - (rho * t + (1 - rho) * a @ a / t) * z**2) / (1 - rho)
            for q, rho in zip(quantiles, RHOS, strict=True)
        )
        return 2 * stats.norm.pdf(z) * tail((room - weights.sum()) * shrink + weights.sum(), weights)

    grid = np.linspace(0, 10, 2001)
    return min(7 * smallest, integrate.trapezoid([integrand(z) for z in grid], grid))


def spa(genotypes, y, binary):
    """I1 and I2 of variants x samples."""
    y = y - y.mean()
    alleles = genotypes.sum(axis=1)

    def mean(copies, members):
        return np.average(y[members], weights=copies[members] if binary else None) if members.any() else 0

    i1 = sum(n**2 * mean(g, g > 0) ** 2 for n, g in zip(alleles, genotypes, strict=True))
    i2 = total = 0
    for g, h in combinations(genotypes, 2):
        size = (g + h).sum() if binary else (g + h > 0).sum()
        groups = [(g > 0) & (h == 0), (g == 0) & (h > 0), (g > 0) & (h > 0)]
        i2 += size**2 * sum(mean(g + h, members) ** 2 for members in groups)
        total += size
    return (i1 / alleles.sum(), i2 / max(total, 1)) if binary else (i1, i2)
