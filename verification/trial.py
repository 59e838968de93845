"""One simulated study with a known nuisance model, as gxgscan and the oracle each see it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import zscore

import gxgscan as gx
from gxgscan.data import Features, Floats
from gxgscan.io.traits import trait_from_values
from verification.oracle import TrueModel, oracle_finds
from verification.scenarios import is_interaction, scanned

TOP = 5
"""Interactions are found whatever `top` is, and few rows make a run quick."""
SNP_PAIR = ("rs0_0", "rs1_0")
GENE_PAIR = ("GENE0", "GENE1")
EXPOSURE = "exposure"


@dataclass(frozen=True)
class Trial:
    """A simulated study, with the true model of everything but its planted pair."""

    features: Features
    pair: Sequence[str]
    """The features between which an interaction may be planted."""
    model: TrueModel
    observed: Floats | None = None
    """The trait that gxgscan gets, if it is not `model.values`."""
    covariates: dict[str, Any] = field(default_factory=dict)
    """The covariates that gxgscan is given."""
    between: tuple[list[str], list[str]] | None = None
    """Searching only some pairs saves time where hundreds of SNPs are needed to estimate structure."""
    exposure: Floats | None = None

    def scan(self, seed: int, n_permutations: int = 0, *, statistics: bool = False) -> gx.Result:
        values = self.model.values if self.observed is None else self.observed
        covariates = (
            pd.DataFrame(self.covariates).set_axis(self.features.samples) if self.covariates else None
        )
        trait = trait_from_values(values, covariates, samples=self.features.samples)
        search = {"between": self.between, "exposure": self.exposure, "n_permutations": n_permutations}
        return scanned((self.features, trait), seed, top=TOP, statistics=statistics, **search)

    def gxgscan_finds(self, seed: int) -> bool:
        return is_interaction(self.scan(seed).table, self.pair)

    def oracle_finds(self) -> bool:
        names, codes, between = self.features.names, self.features.dense(slice(None)), self.between
        if self.exposure is not None:
            between = names, [EXPOSURE]
            names, codes = [*names, EXPOSURE], np.vstack([codes, self.exposure.astype(np.int8)])
        searched = [*between[0], *between[1]] if between else names
        row = {name: number for number, name in enumerate(searched)}
        pairs = [(row[a], row[b]) for a, b in (product(*between) if between else combinations(names, 2))]
        codes = codes[pd.Index(names).get_indexer(pd.Index(searched))]
        return oracle_finds(self.model, codes, np.array(pairs), [row[name] for name in self.pair])


def levels(features: Features, names: Sequence[str]) -> Floats:
    """Return the named features x samples."""
    every = features.names
    return features.dense([every.index(name) for name in names]).astype(float)


def centred_product(pair: Floats) -> Floats:
    """Return the product of two standardised features, which gives neither a main effect."""
    return np.asarray(zscore(pair, axis=1).prod(axis=0))


def cases(log_odds: Floats, rng: np.random.Generator) -> Floats:
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(float)


def halves(features: Features, pair: Sequence[str], n_each: int = 30) -> tuple[list[str], list[str]]:
    """Return two sets of SNPs from all over the genome, each with one of the `pair`."""
    others = [name for name in features.names if name not in pair]
    spread = [others[row] for row in np.linspace(0, len(others) - 1, 2 * n_each - 2).astype(int)]
    return [pair[0], *spread[::2]], [pair[1], *spread[1::2]]
