"""Sets up a run's interaction tests: its curved covariates, its lead variants and its null models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Combination, Features, Integers, Trait
from gxgscan.followup.effort import Effort
from gxgscan.followup.exposure import ExposureModel
from gxgscan.followup.interaction import InteractionModel
from gxgscan.followup.leads import leads_within_genes, nearby_leads
from gxgscan.followup.nuisance import curved_terms
from gxgscan.models import NullModel
from gxgscan.models.design import covariate_design
from gxgscan.search.interactions import InteractionSearch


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
    main_effects: Integers
    modified: set[int]
    """The features that are significant alone, and those whose effects differ with the covariates."""
    curved: list[str]
    lead_variants: list[str]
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
        independent = base.independent
        rows = [] if search is None else search.leads.tolist()
        leads = dict(zip(features.table["feature"].iloc[rows], features.dense(rows), strict=True))
        main_effects = list(leads.values())
        leads |= nearby_leads(features, candidates, independent, alpha)
        within_genes = leads_within_genes(features, candidates, independent, alpha)
        within_genes = {name: codes for name, codes in within_genes.items() if name not in leads}
        test = replace(
            InteractionModel.of(base, list(leads.values()), list(within_genes.values())),
            main_effects=main_effects,
            scale=scale,
        )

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
        if search and search.tested_model is not base:
            tested = described.with_covariate(search.summed_effects) if curved else search.tested_model
            tests = Effort.of(test, tested or described)
        plain = tests.quick.on(search.tested_model if search else base).plain()
        significant = search.main_effects if search else np.empty(0, np.int64)
        modified = set(search.modified.tolist() if search else ())
        return cls(
            base,
            tests,
            sizes,
            plain,
            covariates,
            ancestry,
            significant,
            modified,
            list(curved),
            [*leads, *within_genes],
        )

    def exposure_record(self) -> dict[str, Any] | None:
        """Return the entry of `run.json` for a continuous exposure, or None if the run has none."""
        test = self.tests.exact
        return test.exposure.record() if isinstance(test, ExposureModel) else None
