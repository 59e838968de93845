"""One p for each pair of genes, from the best interaction between their SNPs.

Large genes have many pairs of SNPs, and so a small least p by chance, though less so if the SNPs are in LD.
The gene pair's p is therefore that least p times an *effective number of tests*, from `effective_tests`.

Only some pairs of SNPs are tested by regression. The least p among them is never below the least of all, so
the gene pair's p errs on the safe side.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gxgscan.data import Features, Flags, Floats, Integers
from gxgscan.execution import Tasks
from gxgscan.followup.batches import Batches
from gxgscan.followup.kept_rows import Search, follow_up
from gxgscan.followup.linkage import LINKED_DISTANCE, UNPLACED, unit_residuals
from gxgscan.followup.signals import table_p
from gxgscan.followup.statistics import test_combinations
from gxgscan.models import single_threaded_algebra
from gxgscan.search.space import SearchSpace
from gxgscan.settings import SMALLEST_P

MOST_SNP_PAIRS = 500_000
"""Up to so many pairs of SNPs in genes are all ranked. Of more, only the search's own rows are known."""
MOST_GENE_PAIRS = 2000
TESTED_PER_GENE_PAIR = 2
"""So many gene pairs are listed, and so many of each one's best SNP pairs by their tables are tested."""
LD_WINDOW = 128
LD_SAMPLES = 10_000
LD_CARRIERS = 20
"""A SNP's LD is measured with so many SNPs before it, in so many samples, if they hold so many carriers."""
LD_POWER = 1.5
"""Two SNPs' product tests are correlated as r, but their dominance terms only as r². This lies between."""
_GENES, _SNPS = ["gene_1", "gene_2"], ["first", "second"]
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
COLUMNS = {
    **dict.fromkeys([*_GENES, "verdict"], "str"),
    **dict.fromkeys(["p", "p_adj"], "float64"),
    **dict.fromkeys(["n_snps_1", "n_snps_2", "n_pairs"], "int64"),
    "effective_tests": "float64",
    **dict.fromkeys(["feature_1", "feature_2"], "str"),
    "p_interaction": "float64",
}


def effective_tests(p: float, first: Floats, second: Floats) -> float:
    """Return the factor that corrects the least p among all pairs of two genes' SNPs.

    `first` and `second` are the genes' `neighbour_correlations`. The statistics of the pairs are taken to be
    normal, and correlated as the product of the two genes' LD.

    If any pair reaches `p`, then one does whose two neighbouring pairs do not. So the expected number of such
    pairs bounds the gene pair's p, as in the bound of Hunter (1976) and Worsley (1982). Given a pair's own
    statistic its two neighbours are independent, so that number is a product of one sum for each gene.
    Unlike a count of eigenvalues, the factor grows as `p` falls, since proxies then part company.
    """
    p = min(max(p, SMALLEST_P), 1 - 1e-9)
    # The statistics beyond the threshold, spaced most closely just past it.
    steps = (_NODES + 1) / 2
    threshold, statistics = -ndtri(p / 2), -ndtri(p / 2 * (1 - steps**2))

    def expected_alone(correlations: Floats) -> Floats:
        r = correlations[:, None] ** LD_POWER
        spread = np.sqrt((1 - r**2).clip(min=1e-12))
        below = ndtr((threshold - r * statistics) / spread) - ndtr((-threshold - r * statistics) / spread)
        return np.asarray(1 + below.sum(axis=0))

    return max(float((_WEIGHTS * steps) @ (expected_alone(first) * expected_alone(second))), 1.0)


def neighbour_correlations(features: Features, design: Floats, rows: Integers) -> Floats:
    """Return, for each of some SNPs but the first, its largest |r| with one before it, given `design`."""
    samples = np.linspace(0, len(design) - 1, min(len(design), LD_SAMPLES)).astype(np.int64)
    covariates, found = design[samples], []
    before = np.empty((len(samples), 0))
    for start in range(0, len(rows), LD_WINDOW):
        codes = features.dense(rows[start : start + LD_WINDOW])[:, samples]
        levels = unit_residuals(codes, covariates) * ((codes > 0).sum(axis=1) >= LD_CARRIERS)
        correlations = np.abs(levels.T @ np.hstack([before, levels]))
        found.append(np.tril(correlations, before.shape[1] - 1).max(axis=1))
        before = levels
    return np.concatenate(found)[1:].clip(max=1)


def gene_pair_table(
    search: Search, p_of_rows: Floats, space: SearchSpace, tasks: Tasks
) -> tuple[pd.DataFrame, int]:
    """Return `gene_pairs.tsv`, and the number of gene pairs that it is corrected for.

    `p_of_rows` holds the `p_interaction` of the search's rows, and `space` is its space of pairs.
    """
    features = search.features
    labels = features.table["gene"].astype("str").reset_index(drop=True).iloc[space.members]
    labels = labels.dropna().str.split(",").explode()
    genes = pd.DataFrame({"row": labels.index.to_numpy(np.int64), "gene": labels.to_numpy(object)})
    if space.listed is None:
        has_gene = np.isin(space.members, genes["row"])
        space = replace(space, members=space.members[has_gene], sections=space.sections[has_gene])
    is_pair = [len(each) == 2 for each in search.combinations] & search.rows["correction"].notna().to_numpy()
    rows = np.flatnonzero(is_pair & ~np.isnan(p_of_rows))
    known = _snp_pairs([search.combinations[row] for row in rows.tolist()]).assign(
        p_interaction=p_of_rows[rows]
    )
    pairs = _between_genes(known, genes, features)
    if space.listed is not None or len(space.members) < 2 or space.size(2) <= MOST_SNP_PAIRS:
        every = _between_genes(
            _snp_pairs(space.combinations(2) if len(space.members) > 1 else []), genes, features
        )
        places = every.groupby(_GENES).indices
        n_searched, snps_of = len(places), partial(_listed_snps, every, places)
        pairs = pd.concat([pairs, _best_by_table(every, known, search, n_searched, tasks)])
    else:
        n_searched = _count_gene_pairs(genes, space)
        snps_of = partial(_searched_snps, genes, genes.groupby("gene").indices, space)
    pairs = pairs.dropna(subset="p_interaction").drop_duplicates([*_GENES, *_SNPS])
    pairs = _of_best_genes(pairs, "p_interaction", search.alpha / max(n_searched, 1))
    if pairs.empty:
        return pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS), n_searched

    design = search.run.sizes.exact.model.design
    ld = cache(lambda rows: neighbour_correlations(features, design, np.array(rows)))
    with single_threaded_algebra():
        pairs = _corrected(pairs, snps_of, ld, n_searched, search.alpha)
    pairs["verdict"] = _verdicts(pairs, search, tasks)
    return _one_row_each(pairs, features), n_searched


def count_regressions(features: Features) -> int:
    """Return about how many regressions `gene_pair_table` adds to a search of all pairs."""
    n_pairs = math.comb(features.table["gene"].count(), 2) if "gene" in features.table else 0
    return min(n_pairs, MOST_GENE_PAIRS * TESTED_PER_GENE_PAIR) if n_pairs <= MOST_SNP_PAIRS else 0


def _snp_pairs(combinations: object) -> pd.DataFrame:
    return pd.DataFrame(np.array(combinations, dtype=np.int64).reshape(-1, 2), columns=_SNPS)


def _between_genes(pairs: pd.DataFrame, genes: pd.DataFrame, features: Features) -> pd.DataFrame:
    """Give each pair of SNPs a row for each pair of its genes, unless the SNPs are close enough to be linked.

    The genes are in alphabetical order, and `first` is the SNP of `gene_1`.
    """
    chroms = pd.factorize(features.table["chrom"].where(features.table["chrom"] != UNPLACED))[0]
    places = features.table["start"].to_numpy(np.float64, na_value=np.nan)
    first, second = (pairs[name].to_numpy() for name in _SNPS)
    is_close = (
        (chroms[first] == chroms[second])
        & (chroms[first] >= 0)
        & (np.minimum(places[first], places[second]) > 0)
    )
    is_close &= np.abs(places[first] - places[second]) <= LINKED_DISTANCE
    pairs = pd.concat(
        [pairs[~is_close], pairs[~is_close].rename(columns=dict(zip(_SNPS, _SNPS[::-1], strict=True)))]
    )
    for snp, gene in zip(_SNPS, _GENES, strict=True):
        pairs = pairs.merge(genes.rename(columns={"row": snp, "gene": gene}), on=snp)
    return pd.DataFrame(pairs.query("gene_1 < gene_2").reset_index(drop=True))


def _of_best_genes(pairs: pd.DataFrame, column: str, threshold: float) -> pd.DataFrame:
    """Sort by a p, and keep the SNP pairs of the best gene pairs and of all others that reach `threshold`."""
    pairs = pairs.sort_values([column, *_GENES, *_SNPS], ignore_index=True)
    return pairs[
        (pairs.groupby(_GENES, sort=False).ngroup() < MOST_GENE_PAIRS) | (pairs[column] <= threshold)
    ]


def _best_by_table(
    every: pd.DataFrame, known: pd.DataFrame, search: Search, n_searched: int, tasks: Tasks
) -> pd.DataFrame:
    """Return the SNP pairs whose tables are the best of their gene pair, each with its `p_interaction`."""
    if every.empty:
        return every.assign(p_interaction=np.nan)
    batches = Batches(_combinations(every), search.features, tasks)
    if search.statistics:
        return every.assign(p_interaction=search.statistics.looked_up(batches).columns["p_interaction"])
    threshold = search.alpha / n_searched
    by_table = table_p(batches.table_statistics(search.run.plain.model, np.arange(len(every))))
    best = _of_best_genes(every.assign(by_table=by_table), "by_table", threshold)
    best = best.groupby(_GENES).head(TESTED_PER_GENE_PAIR).drop(columns="by_table")
    is_tested = set(_combinations(known))
    best = best[[each not in is_tested for each in _combinations(best)]]
    thresholds = np.full(len(best), threshold)
    with single_threaded_algebra():
        tested = test_combinations(
            _combinations(best), thresholds, search.features, search.run, tasks, is_complete=False
        )
    return best.assign(p_interaction=tested.columns["p_interaction"])


def _combinations(pairs: pd.DataFrame) -> list[tuple[int, ...]]:
    return list(map(tuple, np.sort(pairs[_SNPS].to_numpy(), axis=1).tolist()))


def _listed_snps(
    every: pd.DataFrame, places: dict[Any, Any], genes: tuple[str, str]
) -> tuple[Integers, Integers, int]:
    """Return each of two genes' SNPs that were searched with the other gene, and the number of pairs."""
    first, second = (np.unique(every[name].to_numpy()[places[genes]]) for name in _SNPS)
    return first, second, len(places[genes])


def _searched_snps(
    table: pd.DataFrame, places: dict[Any, Any], space: SearchSpace, genes: tuple[str, str]
) -> tuple[Integers, Integers, int]:
    """Do as `_listed_snps` for a search that is too large to list. It may count too many, but not too few."""
    both = [table["row"].to_numpy()[places[gene]] for gene in genes]
    anchors = [rows[_is_anchor(rows, space)] for rows in both]
    first, second = (both[side] if len(anchors[1 - side]) else anchors[side] for side in (0, 1))
    return first, second, len(first) * len(second)


def _is_anchor(rows: Integers, space: SearchSpace) -> Flags:
    """Return whether each feature may be paired with any other. Without a restriction, all may."""
    return space.sections[np.searchsorted(space.members, rows)] < (space.anchor_sections or np.inf)


def _count_gene_pairs(genes: pd.DataFrame, space: SearchSpace) -> int:
    n_genes, n_anchors = (
        genes["gene"].nunique(),
        genes["gene"][_is_anchor(genes["row"].to_numpy(), space)].nunique(),
    )
    return math.comb(n_genes, 2) - math.comb(n_genes - n_anchors, 2)


def _corrected(
    pairs: pd.DataFrame,
    snps_of: Callable[[tuple[str, str]], tuple[Integers, Integers, int]],
    ld: Callable[[tuple[int, ...]], Floats],
    n_searched: int,
    alpha: float,
) -> pd.DataFrame:
    """Add to the SNP pairs that matter the p that each would give its gene pair. They are sorted by p."""
    could_pass = pairs["p_interaction"] * n_searched <= alpha
    pairs = pd.concat([pairs[could_pass], pairs[~could_pass].groupby(_GENES).head(1)], ignore_index=True)
    sizes = []
    for *genes, p in pairs[[*_GENES, "p_interaction"]].itertuples(index=False):
        first, second, n_pairs = snps_of((genes[0], genes[1]))
        n_tests = effective_tests(p, ld(tuple(first.tolist())), ld(tuple(second.tolist())))
        sizes.append((len(first), len(second), n_pairs, min(n_tests, n_pairs)))
    pairs[["n_snps_1", "n_snps_2", "n_pairs", "effective_tests"]] = sizes
    pairs["p"] = (pairs["p_interaction"] * pairs["effective_tests"]).clip(upper=1)
    pairs["correction"] = pairs["effective_tests"] * n_searched
    return pairs.assign(p_adj=(pairs["p"] * n_searched).clip(upper=1))


def _verdicts(pairs: pd.DataFrame, search: Search, tasks: Tasks) -> pd.Series[str]:
    """Judge the SNP pairs that would make their gene pair significant, as the search judges its own rows."""
    passing = pairs[pairs["p_adj"] <= search.alpha]
    verdicts = pd.Series(index=pairs.index, dtype="str")
    if len(passing):
        rows = passing[["correction"]].assign(order=2, score=np.nan, p_study=np.nan, is_candidate=True)
        judged = follow_up(replace(search, rows=rows, combinations=_combinations(passing)), tasks)
        verdicts[passing.index] = judged.columns["verdict"].fillna("not-significant")
    return verdicts


def _one_row_each(pairs: pd.DataFrame, features: Features) -> pd.DataFrame:
    """Give each gene pair the p of its best SNP pair that counts, or none if no SNP pair does."""
    counts = pairs["verdict"].isna() | (pairs["verdict"] == "interaction")
    table = pairs.assign(counts=counts).sort_values(
        ["counts", "p_interaction"], ascending=[False, True], kind="stable"
    )
    table.loc[~table["counts"], ["p", "p_adj"]] = np.nan
    # A gene pair that does not pass is told why its best SNP pair did not count.
    doubt = (
        table["verdict"].where(~table["counts"]).groupby([table[name] for name in _GENES]).transform("first")
    )
    table["verdict"] = table["verdict"].fillna(doubt).fillna("not-significant")
    table = table.drop_duplicates(_GENES).sort_values(["p", "p_interaction", *_GENES], ignore_index=True)
    names = features.table["feature"].to_numpy(object)
    table = table.assign(feature_1=names[table["first"]], feature_2=names[table["second"]])
    return table[list(COLUMNS)].astype(COLUMNS)
