"""The interaction test written the slow, plain way: dummy variables and a general optimiser."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import integrate, optimize, stats
from scipy.special import expit


def terms(codes, order):
    """Every product of `order` features' level indicators."""
    return [
        np.prod([codes[feature] == level for feature, level in zip(chosen, levels, strict=True)], axis=0)
        for chosen in combinations(range(len(codes)), order)
        for levels in product(*(np.unique(codes[feature])[1:] for feature in chosen))
    ]


def extend(design, columns):
    for column in columns:
        wider = np.column_stack([design, column])
        if np.linalg.matrix_rank(wider) == wider.shape[1]:
            design = wider
    return design


def designs(codes, values, covariates):
    """The complete samples, their trait, and the designs without and with the highest-order terms."""
    called = (codes >= 0).all(axis=0)
    codes = codes[:, called]
    lower = [term for order in range(1, len(codes)) for term in terms(codes, order)]
    reduced = extend(np.ones((called.sum(), 1)), [*covariates[called].T, *lower])
    return called, values[called], reduced, extend(reduced, terms(codes, len(codes)))


def firth(design, cases, n_free):
    """Coefficients, objective and covariance of the first `n_free` columns, under the whole penalty."""

    def information(risks):
        return design.T @ (design * (risks * (1 - risks))[:, None])

    def loss(coefficients):
        risks = expit(design[:, :n_free] @ coefficients)
        matrix = information(risks)
        leverage = risks * (1 - risks) * (design @ np.linalg.inv(matrix) * design).sum(axis=1)
        total = stats.bernoulli.logpmf(cases, risks).sum() + np.linalg.slogdet(matrix)[1] / 2
        return -total, -design[:, :n_free].T @ (cases - risks + leverage * (0.5 - risks))

    best = optimize.minimize(loss, np.zeros(n_free), jac=True, method="BFGS", options={"gtol": 1e-8})
    matrix = information(expit(design[:, :n_free] @ best.x))
    return best.x, -best.fun, np.linalg.inv(matrix[:n_free, :n_free])


def firth_test(codes, cases, covariates):
    """The statistic and its degrees of freedom."""
    _, cases, reduced, full = designs(codes, cases, covariates)
    gained = firth(full, cases, full.shape[1])[1] - firth(full, cases, reduced.shape[1])[1]
    return 2 * gained, full.shape[1] - reduced.shape[1]


def firth_product_test(codes, cases, covariates):
    """The statistic of the levels' product, under the penalty of the model of all cells."""
    called, cases, reduced, full = designs(codes, cases, covariates)
    full = extend(reduced, [codes[:, called].prod(axis=0), *full.T])
    return 2 * (firth(full, cases, reduced.shape[1] + 1)[1] - firth(full, cases, reduced.shape[1])[1])


def f_test(codes, values, covariates, *, product=False):
    called, values, reduced, full = designs(codes, values, covariates)
    if product:
        full = np.column_stack([reduced, codes[:, called].prod(axis=0)])
    return sm.OLS(values, full).fit().compare_f_test(sm.OLS(values, reduced).fit())[1]


def shared_p(p_product, p_cells, df):
    """The chance of so small a p in either test, but no less than the line from (0.05, 0.1) to (1, 1)."""
    if df == 1 or (smaller := min(p_product, p_cells)) <= 0.05:
        return p_cells if df == 1 else 2 * smaller
    limit, of_cells = stats.norm.isf(smaller / 2), stats.chi2.isf(smaller, df)
    neither = integrate.quad(
        lambda z: stats.norm.pdf(z) * stats.chi2.cdf(of_cells - z**2, df - 1), -limit, limit
    )
    return max(1 - neither[0], 0.1 + (smaller - 0.05) * 0.9 / 0.95)


def inverse_normal(values):
    return stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))


def clipped(values, covariates):
    """The trait with no residual beyond five robust standard deviations, after a refit without them."""
    design, kept = np.column_stack([np.ones(len(values)), covariates]), values
    for _ in range(2):
        fitted = sm.OLS(kept, design).fit().fittedvalues
        residuals = pd.Series(values - fitted)
        reach = (
            5 * (residuals.quantile(0.975) - residuals.quantile(0.025)) / np.ptp(stats.norm.interval(0.95))
        )
        kept = fitted + residuals.clip(residuals.median() - reach, residuals.median() + reach).to_numpy()
    return kept
