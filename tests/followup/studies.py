"""Small made-up studies, and the follow-up of chosen combinations in them."""

import numpy as np
import pandas as pd
from scipy.special import expit

from gxgscan.data import Features
from gxgscan.execution import Tasks
from gxgscan.followup import RunTests, Search, follow_up, interaction_test
from gxgscan.followup.interaction import InteractionModel
from gxgscan.models import fit_null_model
from gxgscan.search.interactions import MultipleTesting
from tests.models.traits import trait_of


def random_study(seed, levels, n=300, n_covariates=0, missing=0.0, binary=True, rate=0.35):
    """Codes, a trait with main effects and an interaction, and covariates that go with the first feature."""
    rng = np.random.default_rng(seed)
    codes = np.array([rng.binomial(count - 1, rate, n) for count in levels], dtype=np.int8)
    covariates = rng.normal(size=(n, n_covariates)) + 0.5 * codes[0, :, None]
    liability = 0.3 * covariates.sum(axis=1) + 0.4 * codes[-1] + 0.8 * codes.all(axis=0) - 1
    values = rng.random(n) < expit(liability) if binary else np.exp(liability / 2 + rng.normal(size=n) / 2)
    codes[rng.random(codes.shape) < missing] = -1
    return codes, values.astype(float), covariates


def run(codes, values, combinations, covariates=None, *, p_study=0.001, testing=None, table=None, **options):
    """Follow up `combinations` as if a search had kept them in this sequence."""
    trait = trait_of(values, covariates, offset=options.pop("offset", None))
    names = [f"f{row}" for row in range(len(codes))]
    places = {"feature": names, "kind": "snp", "chrom": [str(row + 1) for row in range(len(codes))]}
    table = pd.DataFrame(places | {"start": 1, "end": 1} | (table or {}))
    features = Features(
        table,
        trait.samples,
        codes,
        options.pop("variants", pd.DataFrame()),
        minor_counts=options.pop("minor_counts", None),
    )
    merit = -np.arange(len(combinations), dtype=float)
    orders = np.array([len(each) for each in combinations], dtype=int)
    rows = pd.DataFrame({"order": orders, "score": merit, "gain": merit, "p_study": p_study})
    testing, significant = testing or MultipleTesting(100), options.pop("significant", set())
    has_main_effect = [any((feature,) in significant for feature in each) for each in combinations]
    rows["correction"] = np.where(orders > 1, testing.correction(np.array(has_main_effect, bool)), np.nan)
    rows["is_candidate"] = options.pop("is_candidate", False)
    model, among = fit_null_model(trait), dict.fromkeys(range(1, 7), testing.with_main_effect)
    tasks = Tasks(options.pop("threads", 1))
    tests = RunTests.of(
        features, trait, model, None, candidates=[], scale=options.pop("scale", None), alpha=0.05
    )
    search = Search(rows, combinations, features, tests, significant, among, **options)
    return follow_up(search, tasks)


def plain_test(codes, model):
    """The family's own regression, with no nuisance terms and one variance."""
    return interaction_test(codes, InteractionModel(model).plain())
