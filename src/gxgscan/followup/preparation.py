"""Sets up a run's interaction tests: its curved covariates, its lead variants and its null models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Combination, Features, Integers, Trait
from gxgscan.followup.effort import Effort
from gxgscan.followup.exposure import ExposureModel
from gxgscan.followup.interaction import InteractionModel
from gxgscan.followup.linkage import LINKED_DISTANCE, UNPLACED, places
from gxgscan.followup.nuisance import curved_terms
from gxgscan.models import NullModel
from gxgscan.models.cells import dosages
from gxgscan.models.null import covariate_design
from gxgscan.search.interactions import InteractionSearch
from gxgscan.search.main_effects import select_forwards

NEARBY = 2 * LINKED_DISTANCE
"""Common variants within this distance of a gene are searched for a lead variant."""
_CODES_AT_A_TIME = 2**22


@dataclass(frozen=True)
class RunTests:
    """The tests of one run, and the names of what they allow for."""

    null_model: NullModel
    tests: Effort
    """These give the p-values, and also adjust for the main effects if those are large."""
    sizes: Effort
    """These give the effect sizes and the cell tables."""
    plain: InteractionModel
    """The test on the searched model, with no further adjustment."""
    covariates: pd.DataFrame
    """The user's covariates and the terms of the samples' structure, from which features are predicted."""
    ancestry: Integers | None
    """Each sample's ancestry group, if the cohort has several."""
    modified: set[int]
    """The main effects that differ with the covariates."""
    curved: list[str]
    leads: list[str]
    """The covariates that got a spline, and the lead variants."""

    @classmethod
    def of(
        cls,
        features: Features,
        trait: Trait,
        base: NullModel,
        search: InteractionSearch | None,
        *,
        candidates: Sequence[Combination],
        scale: str | None,
        alpha: float,
    ) -> RunTests:
        """`base` is the trait's null model, and `candidates` are the combinations that may pass."""
        independent = base.relatedness.independent if base.relatedness else base
        rows = [] if search is None else search.leads.tolist()
        leads = dict(zip(features.table["feature"].iloc[rows], features.dense(rows), strict=True))
        leads |= _nearby_leads(features, candidates, independent, alpha)
        test = replace(InteractionModel.of(base, list(leads.values())), scale=scale)

        # An exposure that is also a covariate is predicted from the other covariates.
        exposures = set(features.table["feature"][features.table["kind"] == "exposure"])
        covariates = trait.covariates.drop(columns=list(exposures), errors="ignore")
        if test.nuisance and covariates.shape != trait.covariates.shape:
            design = covariate_design(replace(trait, covariates=covariates))[0]
            test = replace(
                test, nuisance=replace(test.nuisance, covariates=np.ascontiguousarray(design[:, 1:]))
            )

        curved = curved_terms(covariates, independent)
        described = (curved and base.with_covariate(np.hstack(list(curved.values())))) or base
        terms, ancestry = (trait.structure.terms, trait.structure.groups) if trait.structure else ({}, None)
        covariates = covariates.reset_index(drop=True).assign(
            **{k: v for k, v in terms.items() if k not in covariates}
        )
        if features.exposure is not None:
            # A variant that is conditioned on keeps its interactions, so it modifies no effect.
            modifiers = covariates.drop(columns=list(trait.condition_terms))
            test = ExposureModel.extending(test, features.exposure, described, modifiers)
        sizes = tests = Effort.of(test, described)
        if search and len(search.adjusted_for):
            tested = described.with_covariate(search.summed_effects) if curved else search.model
            tests = Effort.of(test, tested or described)
        plain = tests.quick.on(search.plain_model if search else base).plain()
        modified = set(search.modified.tolist() if search else ())
        return cls(base, tests, sizes, plain, covariates, ancestry, modified, list(curved), list(leads))

    def exposure_record(self) -> dict[str, Any] | None:
        """Return the entry of `run.json` for a continuous exposure, or None if the run has none."""
        test = self.tests.exact
        return test.exposure.record() if isinstance(test, ExposureModel) else None


def _nearby_leads(
    features: Features, candidates: Sequence[Combination], model: NullModel, alpha: float
) -> dict[str, Codes]:
    """Select forwards among the common variants near those candidate genes whose partner may be linked.

    Two features on different chromosomes cannot both tag one variant, so their genes need no reading.
    """
    pairs = {pair for each in candidates for pair in combinations(each, 2)}
    if features.nearby is None or not pairs:
        return {}
    found = places(features, sorted({row for pair in pairs for row in pair}))
    regions = {
        (chrom, max(np.nanmin(spans) - NEARBY, 1), np.nanmax(spans) + NEARBY)
        for first, second in pairs
        for chrom in (found[first].spans.keys() & found[second].spans.keys()) - {UNPLACED}
        for spans in (found[row].spans[chrom] for row in (first, second) if found[row].kind == "gene")
        if np.isfinite(spans).any()
    }
    if not regions:
        return {}
    table = pd.DataFrame(sorted(regions), columns=["chrom", "start", "end"]).astype(
        {"start": int, "end": int}
    )
    common = features.nearby(table, features.samples)
    n_samples, residuals = len(features.samples), model.response - model.fitted
    step = max(_CODES_AT_A_TIME // n_samples, 1)
    chunks = (common.dense(slice(at, at + step)) for at in range(0, len(common), step))
    scores = np.concatenate([[], *(residuals @ dosages(chunk, n_samples) for chunk in chunks)])
    # Those with a chi-square below 9 cannot pass any correction.
    tried = np.argsort(-np.abs(scores), kind="stable")[: (scores**2 > 9 * (residuals @ residuals)).sum()]
    levels = ((row, common.dense([row])[0]) for row in tried.tolist())
    chosen, _ = select_forwards(levels, model, alpha / max(len(common), 1))
    return {common.names[row]: codes for row, codes in chosen.items()}
