"""One point of a power study's grid."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from math import comb
from typing import Any, NamedTuple

import numpy as np

from gxgscan.errors import InputError, LimitError
from gxgscan.settings import POWER_DRAWS
from gxgscan.simulate import Design, GenePair, Kind, Model, Product

SCHEMES = ("maf", "functional", "conservation", "effect")
INTERACTION = "interaction"
METHODS: dict[Kind, tuple[str, ...]] = {
    "snp": ("ig", "mdr-ba", "mdr-cvc"),
    "gene": (*(f"{scheme}-{score}" for scheme in SCHEMES for score in ("ig", "ba")), "spa", "skat"),
}
"""The papers' methods, which are the defaults."""
OTHER_METHODS: dict[Kind, tuple[str, ...]] = {"snp": (INTERACTION,), "gene": ("burden", "skato", INTERACTION)}
NEED_AN_EFFECT = {"mdr-cvc", INTERACTION}
"""These have no type I error here: one is no test, and the other's error belongs to a whole search."""
MAX_SAMPLES = 1_000_000
MAX_SEARCHED_CALLS = 10**9


class PlannedSearch(NamedTuple):
    """The search that a causal pair would be part of, as far as it decides the pair's correction."""

    features: int
    tests: int
    with_each: tuple[int, int]
    """How many of the tests hold the pair's first feature, and how many its second."""

    @classmethod
    def of_pairs(cls, features: int, anchors: int | None = None) -> PlannedSearch:
        """Return the search of all pairs, or of those that hold an anchor. The first feature is one."""
        anchors = features - 1 if anchors is None else anchors
        return cls(features, comb(features, 2) - comb(features - anchors, 2), (features - 1, anchors))

    @classmethod
    def of_two_sets(cls, first: int, second: int) -> PlannedSearch:
        return cls(first + second, first * second, (second, first))

    @classmethod
    def of_size(cls, tests: int) -> PlannedSearch:
        """Return a search whose tests all get the same share of the error rate."""
        return cls(tests + 1, tests, (tests, tests))


@dataclass(frozen=True)
class Scenario:
    """A model, a study design, and the methods to try on each replicate."""

    model: Model | None
    """None has no effect, and measures type I error."""
    kind: Kind
    n_samples: int
    methods: tuple[str, ...]
    n_features: int | None = None
    """The SNPs searched, or the genes that the interaction verdict is corrected for."""
    design: Design = field(default_factory=Design)
    n_permutations: int = POWER_DRAWS
    targeted: PlannedSearch | None = None
    """What the interaction verdict is corrected for, if not all pairs of `n_features`."""

    def __post_init__(self) -> None:
        known = METHODS[self.kind] + OTHER_METHODS[self.kind]
        if unknown := [method for method in self.methods if method not in known]:
            raise InputError(
                f"In `methods`, {unknown[0]!r} is no method for {self.kind}s; choose from {', '.join(known)}."
            )
        if not 20 <= self.n_samples <= MAX_SAMPLES:
            raise InputError(f"`samples` must be from 20 to {MAX_SAMPLES:,}; got {self.n_samples:,}.")
        if not self.design.quantitative:
            self.design.n_cases(self.n_samples)
        if self.n_permutations < 19:
            raise InputError(
                f"A test at 5% needs `n_permutations` of at least 19; got {self.n_permutations}."
            )
        if self.model is None and (untested := set(self.methods) & NEED_AN_EFFECT):
            raise InputError(
                f"{min(untested)} is measured on a causal pair, and null has none; leave one out."
            )
        if (self.targeted or isinstance(self.model, Product)) and self.methods != (INTERACTION,):
            raise InputError('A product model, `anchors` and `tests` go only with `methods="interaction"`.')
        needs_features = not self.targeted and (self.kind == "snp" or INTERACTION in self.methods)
        if needs_features and (self.n_features or 0) < max(self.order, 2):
            raise InputError(
                f"Give the number of features, as `snps` or `genes`: at least {max(self.order, 2)}."
            )
        if INTERACTION in self.methods and self.order != 2:
            raise InputError("The power of the interaction verdict is for models of two SNPs or genes.")
        if self.searches and (self.n_features or 0) * self.n_samples > MAX_SEARCHED_CALLS:
            raise LimitError(
                f"Each replicate would search {self.n_features:,} SNPs x {self.n_samples:,} samples, and the "
                f'limit is {MAX_SEARCHED_CALLS:,} genotypes. `methods="interaction"` needs no search.'
            )

    @property
    def order(self) -> int:
        return 2 if self.model is None or isinstance(self.model, Product) else self.model.order

    @property
    def planned_search(self) -> PlannedSearch:
        return self.targeted or PlannedSearch.of_pairs(self.n_features or 2)

    @property
    def searches(self) -> bool:
        """Whether each replicate simulates and searches all the SNPs, and not only the causal ones."""
        return self.kind == "snp" and set(self.methods) != {INTERACTION}

    def labels(self) -> dict[str, Any]:
        """Return the columns that tell this scenario from others."""
        genes = self.model if isinstance(self.model, GenePair) else None
        return {
            "model": self.model.name if self.model else "null",
            "form": genes and genes.form,
            "odds_ratio": getattr(self.model, "odds_ratio", None),
            "effective_ratio": genes and genes.effective_ratio,
            "features": self.n_features,
            **({"tests": self.targeted.tests} if self.targeted else {}),
            "samples": self.n_samples,
        }

    def rng(self, seed: int, replicate: int) -> np.random.Generator:
        """Return a replicate's generator, which depends neither on the rest of the grid nor on the worker."""
        return np.random.default_rng([seed, self._key, replicate])

    @cached_property
    def _key(self) -> int:
        labels = self.labels() | {"features": self.n_features if self.kind == "snp" else None}
        labels.pop("tests", None)
        return zlib.crc32(
            " ".join(f"{v:g}" if isinstance(v, float) else str(v) for v in labels.values()).encode()
        )
