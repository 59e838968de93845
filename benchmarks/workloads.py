"""The searches that are timed, each with its target as a multiple of PLINK's rate."""

import math
from dataclasses import dataclass, field, replace

from gxgscan import simulate


@dataclass(frozen=True)
class Workload:
    name: str
    kind: str
    """`snps` or `genes`."""
    n_features: int
    n_samples: int
    cohort: dict = field(default_factory=dict)
    search: dict = field(default_factory=dict)
    target: float | None = None
    """In Y, PLINK's pairs per second."""
    repeats: int = 3

    @property
    def settings(self) -> dict:
        return {"order": 2, "n_permutations": 0, "folds": 0, "null": "complete"} | self.search

    @property
    def work(self) -> int:
        """Combinations, times draws if there are any."""
        return math.comb(self.n_features, self.settings["order"]) * max(self.settings["n_permutations"], 1)

    def simulate(self) -> simulate.Cohort:
        make = simulate.snp_cohort if self.kind == "snps" else simulate.gene_cohort
        return make(self.n_samples, self.n_features, **self.cohort)

    def varied(self, name: str, *, search: dict | None = None, **cohort) -> "Workload":
        return replace(self, name=name, cohort=self.cohort | cohort, search=self.search | (search or {}))


DRAWS = {"n_permutations": 1000}
PAIRS = Workload("pairs", "snps", 20_000, 4000, target=40)
PERMUTATIONS = Workload("permutations", "snps", 1000, 2000, search=DRAWS, target=140)
EXOME = Workload(
    "exome",
    "genes",
    18_000,
    1072,
    {"covariates": 4, "carrier_rates": (0.003, 0.2)},
    DRAWS | {"folds": 10},
    900,
    1,
)
BIOBANK = Workload(
    "biobank",
    "genes",
    18_000,
    100_000,
    {"covariates": 12, "case_fraction": 0.1, "carrier_rates": (0.0003, 0.03)},
    DRAWS,
    100,
    1,
)
WORKLOADS = [
    PAIRS,
    replace(PAIRS.varied("pairs-missing", missing=0.01), target=20),
    Workload("triples", "snps", 1000, 4000, search={"order": 3}, target=20),
    Workload("quads", "snps", 200, 4000, search={"order": 4}, target=7),
    Workload("folds", "snps", 1000, 2000, search={"score": "ba", "folds": 10}, target=1.5, repeats=5),
    PERMUTATIONS,
    EXOME,
    BIOBANK,
]

ODD_SIZES = [
    Workload("pairs", "snps", 7919, 1531),
    Workload("pairs", "snps", 2311, 30_011),
    Workload("triples", "snps", 613, 977, search={"order": 3}),
    Workload("permutations", "snps", 211, 613, search={"n_permutations": 999}),
    Workload("permutations", "snps", 1499, 5003, search={"n_permutations": 1999}, repeats=1),
]


def variations(base: Workload) -> list[tuple[Workload, float | None]]:
    """Each setting that must not fall off a cliff, and the most that it may cost."""
    has_draws = bool(base.settings["n_permutations"])
    twice = 2 if has_draws else None
    return [
        (base.varied("covariates", covariates=4), twice),
        (base.varied("1:9", case_fraction=0.1), twice),
        (base.varied("1:100", case_fraction=0.01), None),
        (base.varied("missing calls", missing=0.01), twice),
        (base.varied("--score ba", search={"score": "ba"}), twice),
        (base.varied("quantitative", quantitative=True), 8),
        (base.varied("a hub", hub=5.0), 1.1),
        (replace(base, name="10x samples", n_samples=10 * base.n_samples, repeats=1), 10),
    ]
