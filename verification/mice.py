"""Related mice from Debian's gemma-doc. As a command: is the product test's null chi-square 1 on average?"""

import gzip
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.special import chdtri

from gxgscan.data import Floats
from verification.oracle import TrueModel
from verification.population import Genome
from verification.trial import Trial, centred_product, halves, levels

FILES = Path("/usr/share/doc/gemma/example/mouse_hs1940")
N_MICE = 1940
HERITABILITY = 0.5
THINNING = 8
"""gxgscan gets every eighth SNP, so most of the SNPs that act are untyped."""
MEAN_CHI_SQUARE = (0.9, 1.1)


def why_no_mice() -> str | None:
    return None if FILES.with_suffix(".bed.gz").exists() else "install Debian's gemma-doc"


def related_mice(rng: np.random.Generator, size: float, *, binary: bool = False, n_mice: int = 1400) -> Trial:
    """All SNPs add, and explain half of the variance. The binary trait is the upper half of that."""
    genome, effects = _mice(n_mice)
    features = genome.snps
    pair = [features.names[len(features) // 4], features.names[3 * len(features) // 4]]
    values = np.sqrt(HERITABILITY) * (effects @ rng.standard_normal(effects.shape[1], dtype=np.float32))
    values = values + rng.normal(0, np.sqrt(1 - HERITABILITY), n_mice)
    values += size * centred_product(levels(features, pair))
    if binary:
        values = (values > np.median(values)).astype(float)
    model = TrueModel(values, whiten=lambda columns: _whitening(n_mice, binary) @ columns)
    return Trial(features, pair, model, between=halves(features, pair, 30))


@cache
def _mice(n_mice: int) -> tuple[Genome, Floats]:
    """Return the typed SNPs, and mice x all common SNPs, scaled so that its square is the relationship."""
    bim = pd.read_csv(FILES.with_suffix(".bim.gz"), sep="\t", header=None, dtype={0: str})
    variants = pd.DataFrame({"variant": bim[1], "chrom": bim[0], "pos": bim[3], "gene": None})
    packed = np.frombuffer(gzip.decompress(FILES.with_suffix(".bed.gz").read_bytes())[3:], np.uint8)
    bits = (packed[:, None] >> np.array([0, 2, 4, 6], np.uint8) & 3).reshape(len(bim), -1)[:, :n_mice]
    counts = np.array([2, -1, 1, 0], np.int8)[bits]
    is_kept = (abs(counts.mean(axis=1) - 1) < 0.9) & (counts >= 0).all(axis=1) & (bim[3] > 0).to_numpy()
    counts, variants = counts[is_kept], variants[is_kept]
    z = (counts.T - counts.mean(axis=1)) / counts.std(axis=1) / np.sqrt(len(counts))
    genome = Genome(variants[::THINNING], counts[::THINNING], np.zeros(n_mice, dtype=bool))
    return genome, z.astype(np.float32)


@cache
def _whitening(n_mice: int, binary: bool) -> Floats:
    effects, identity = _mice(n_mice)[1], np.eye(n_mice)
    covariance = HERITABILITY * (effects @ effects.T) + (1 - HERITABILITY) * identity
    if binary:  # The correlation of two normal variables' signs.
        spread = np.sqrt(np.diag(covariance))
        covariance = 2 / np.pi * np.arcsin((covariance / np.outer(spread, spread)).clip(-1, 1))
    return np.asarray(solve_triangular(np.linalg.cholesky(covariance), identity, lower=True))


def null_chi_squares(n_traits: int) -> Floats:
    """Return the product test's mean chi-square over 900 pairs, for each of some additive traits."""
    means = []
    for seed in range(n_traits):
        trial = related_mice(np.random.default_rng(seed), 0, n_mice=N_MICE)
        statistics = trial.scan(seed, statistics=True).statistics
        means.append(chdtri(1, statistics["p_product"].dropna()).mean())
    return np.array(means)


def main(n_traits: int = 8) -> int:
    if reason := why_no_mice():
        sys.exit(f"Nothing to run: {reason}.")
    means = null_chi_squares(n_traits)
    is_kept = MEAN_CHI_SQUARE[0] <= means.mean() <= MEAN_CHI_SQUARE[1]
    error = means.std(ddof=1) / np.sqrt(n_traits)
    print(
        f"Mean null chi-square {means.mean():.3f} (standard error {error:.3f}):",
        "pass" if is_kept else "FAIL",
    )
    return int(not is_kept)


if __name__ == "__main__":
    sys.exit(main())
