"""What could fake the product of a feature and a continuous exposure, and the terms that allow for it.

- The exposure's effect is curved, and the feature is correlated with the exposure. A spline allows for that.
- The exposure's effect differs with a covariate that predicts the feature. So the exposure is multiplied by
  each covariate.
- The feature's effect differs with a covariate that predicts the exposure. So that prediction is multiplied
  by each covariate here, and by the feature in `slopes`.

Every test holds all these terms. The model of the effect sizes holds them only if the data call for them.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gxgscan.data import Floats
from gxgscan.errors import InputError
from gxgscan.followup.nuisance import CURVED_P, natural_spline, score_test
from gxgscan.models.algebra import project
from gxgscan.models.design import widened
from gxgscan.models.mixed import Covariance
from gxgscan.models.null import NullModel

EXPOSURE_KNOTS = (0.01, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.99)
"""The quantiles at which the exposure's spline bends."""
OWN_SHARE = 0.99
"""A covariate of which the exposure explains this share, such as its square, is a form of the exposure."""
_LEAST_RESIDUAL_SHARE = 1e-8


@dataclass(frozen=True)
class ExposureTerms:
    """An exposure, and the terms that its tests with all features share."""

    model: NullModel
    """The null model with the exposure, and with the groups of terms that `evident` names."""
    exposure: Floats
    """With mean 0 and variance 1."""
    predicted: Floats
    """The exposure as the covariates predict it."""
    design: Floats
    """The columns of `model.design`, and then all other shared terms."""
    evident: tuple[str, ...]
    """Which of "curve" and "covariates" explain the trait beyond doubt."""
    relatives: Covariance | None

    @classmethod
    def of(
        cls, model: NullModel, values: Floats, covariates: Floats, relatives: Covariance | None = None
    ) -> ExposureTerms:
        """Add an exposure's `values` to a model, whose `covariates` (samples x terms) may modify effects."""
        exposure = (values - values.mean()) / values.std()
        model, intercept = _extended(model, exposure[:, None]), np.ones((len(values), 1))
        curve = np.column_stack([exposure**2, natural_spline(exposure, EXPOSURE_KNOTS)])
        # A form of the exposure would predict it, and so hide its interactions.
        rest = covariates - project(covariates, widened(intercept, [exposure, *curve.T]))
        is_other = rest.var(axis=0) > (1 - OWN_SHARE) * covariates.var(axis=0)
        modifiers = widened(intercept, covariates.T[is_other])[:, 1:]
        predicted = project(exposure, modifiers)
        products = np.hstack([modifiers * exposure[:, None], modifiers * predicted[:, None]])
        evident = []
        for name, columns in {"curve": curve, "covariates": products}.items():
            if score_test(model, columns, model.family.score_residuals(model)[:1]) < CURVED_P:
                model = _extended(model, columns)
                evident.append(name)
        design = widened(model.design, [*curve.T, *products.T])
        return cls(model, exposure, predicted, design, tuple(evident), relatives)


def _extended(model: NullModel, columns: Floats) -> NullModel:
    design = widened(model.design, columns.T)
    if (model.values - project(model.values, design)).var() > _LEAST_RESIDUAL_SHARE * model.values.var():
        with suppress(InputError):  # A family refuses covariates that leave it no residuals.
            return model.family.fit(model.values, design, model.offset)
    raise InputError(
        "The `exposure` and the covariates predict the trait perfectly, so nothing is left for genotypes "
        "to explain. Give an exposure that does not repeat the trait."
    )
