"""The interaction test of a run with a continuous exposure.

The search's tables hold the exposure in bins, as the last feature. A pair of a feature and the exposure takes
only the feature's levels from its table, and is tested by `slopes` on the exposure's own values. Every other
combination gets the usual test.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import MISSING, Codes, Flags, Floats
from gxgscan.followup.effort import NOTABLE_P
from gxgscan.followup.exposure_terms import ExposureTerms
from gxgscan.followup.interaction import InteractionModel
from gxgscan.followup.slopes import LikelihoodSlopeTest, LinearSlopeTest, Slope, SlopeTest
from gxgscan.models import QUANTITATIVE, NullModel
from gxgscan.models.cells import Cells
from gxgscan.models.mixed import Covariance
from gxgscan.models.quantitative import less_offset, transformations
from gxgscan.models.regression import Columns
from gxgscan.settings import Z_95

ALWAYS_ON_EVERYONE = 5000
"""In a cohort of up to this size, and below `NOTABLE_P`, a test is made on everyone, not just carriers."""
WORTH_RESCALING = 0.01
"""Above this p on the trait's own scale a pair cannot pass, so no other scale is tried unless asked for."""


@dataclass(frozen=True)
class Exposure:
    """A continuous exposure, and each feature's slope on it."""

    values: Floats
    model: NullModel
    covariates: pd.DataFrame
    """Those covariates of `model` that may modify the effect of the exposure or of a feature."""
    relatives: Covariance | None
    main_effects: Sequence[Codes]
    _tests: dict[str, SlopeTest] = field(default_factory=dict, init=False, repr=False)
    _slopes: dict[tuple[str, bytes], Slope] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def terms(self) -> ExposureTerms:
        frame = self.covariates
        columns = (
            pd.get_dummies(frame).to_numpy(np.float64) if frame.size else np.empty((len(self.values), 0))
        )
        return ExposureTerms.of(self.model, self.values, columns, self.relatives)

    @cached_property
    def _transformed(self) -> dict[str, Floats]:
        model = self.terms.model
        if model.family != QUANTITATIVE:
            return {}
        scales = transformations(model, self.main_effects, "log" if model.values.min() > 0 else None)
        # The residual ranks are scaled by a spread that follows the exposure, which tilts a main effect.
        return {name: values for name, values in scales.items() if name != "residual rank"}

    def scales(self, also: str | None) -> list[str]:
        """Return the trait's own scale, and then the transformations that are tested."""
        return [name for name in self._transformed if name != "log" or also == "log"] or [
            self.model.family.scale
        ]

    def test(self, scale: str) -> SlopeTest:
        if scale not in self._tests:
            model = self.model
            values = less_offset(model.values, model.offset)
            self._tests[scale] = (
                LinearSlopeTest(self.terms, values, self._transformed[scale])
                if self._transformed
                else LikelihoodSlopeTest(self.terms)
            )
        return self._tests[scale]

    def slope(self, codes: Codes, scale: str | None = None) -> Slope:
        """Test one feature. The answer is kept, since its p and its effect size are asked for apart."""
        key = scale or self.model.family.scale, hashlib.sha1(codes.data, usedforsecurity=False).digest()
        if key not in self._slopes:
            test, is_small = self.test(key[0]), len(codes) <= ALWAYS_ON_EVERYONE
            found = test(codes, on_everyone=is_small)
            self._slopes[key] = (
                test(codes, on_everyone=True) if found.p < NOTABLE_P and not is_small else found
            )
        return self._slopes[key]

    def given(self, codes: Codes) -> Exposure:
        """Return the same tests, adjusted for one feature and its product with the exposure."""
        levels = np.where(codes == MISSING, codes[codes != MISSING].mean(), codes)
        model = self.model.with_covariate(np.column_stack([levels, levels * self.terms.exposure]))
        return replace(self, model=model or self.model)

    def record(self) -> dict[str, Any]:
        """Return the exposure's entry in `run.json`."""
        evident = self.terms.evident
        return {
            "continuous": True,
            "mean": float(f"{self.values.mean():.6g}"),
            "sd": float(f"{self.values.std(ddof=1):.6g}"),
            "curved": "curve" in evident,
            "varies_with_covariates": "covariates" in evident,
        }


@dataclass(frozen=True, kw_only=True)
class ExposureModel(InteractionModel):
    """The test of a run with a continuous exposure, whose pairs are those that are not `ordered`."""

    exposure: Exposure
    is_plain: bool = False

    @classmethod
    def extending(
        cls, test: InteractionModel, values: Floats, model: NullModel, covariates: pd.DataFrame
    ) -> ExposureModel:
        """Return `test` with an exposure's values. The other arguments are as in `Exposure`."""
        related = model.relatedness
        model, relatives = (related.independent, related.covariance) if related else (model, None)
        exposure = Exposure(values, model, covariates, relatives, test.main_effects)
        return cls(
            test.model, test.nuisance, test.main_effects, test.scale, test.residuals, exposure=exposure
        )

    def plain(self) -> InteractionModel:
        return replace(self, nuisance=None, by_level=False, is_plain=True)

    def scale_matters(self, cells: Cells) -> Flags:
        """Every scale must pass in full, since an exposure's test has no residual ranks to decide alone."""
        return np.ones(len(cells), dtype=bool)

    def given(self, cells: Cells, ordered: Flags) -> InteractionModel:
        leads = _exposed(cells, ordered)
        return replace(self, exposure=self.exposure.given(leads[0])) if leads else self

    def by_scale(
        self, cells: Cells, ordered: Flags, *, links: bool, also: str | None = None
    ) -> dict[str, Columns]:
        if not (exposed := _exposed(cells, ordered)):
            return super().by_scale(cells, ordered, links=links, also=also)
        others = super().by_scale(cells, ordered, links=links, also=also) if ordered.any() else {}
        each_row = {row: self._p_by_scale(codes, links, also or self.scale) for row, codes in exposed.items()}
        found = {}
        own = self.model.family.scale
        for name in list(others) or list(each_row[min(exposed)]):
            columns = {
                key: np.full(len(cells), np.nan) for key in ("p_product", "p_cells", "p_interaction", "df")
            }
            found[name] = columns = {key: values.copy() for key, values in others.get(name, columns).items()}
            # The product is the only test, so it stands for the test of all cells too. Its p already
            # allows for a change of sign, so `beta` need show none.
            for key, values in columns.items():
                values[list(exposed)] = (
                    1 if key in ("df", "beta") else [p.get(name, p[own]) for p in each_row.values()]
                )
        return found

    def _p_by_scale(self, codes: Codes, links: bool, also: str | None) -> dict[str, float]:
        exposure = self.exposure
        (scale, *transformed), own = exposure.scales(also), exposure.slope(codes)
        p = dict.fromkeys([scale, *transformed], own.p_plain if self.is_plain else own.p)
        if not self.is_plain:
            for name in transformed if own.p < WORTH_RESCALING or links else set(transformed) & {self.scale}:
                other = exposure.slope(codes, name)
                # If the sign changes, some scale between the two has no interaction at all.
                p[name] = 1.0 if other.direction == -own.direction and name != self.scale else other.p
        if links:
            test, tested = exposure.test(scale), own._replace(p=p[scale])
            p |= {name: test.p_on(tested, each) for name, each in self._links.items()}
        return p

    def test(self, cells: Cells, ordered: Flags) -> Columns:
        """Take `p_one_scale` from the ranks, since the test of a skewed trait's own scale is cautious."""
        found = super().test(cells, ordered)
        if self.model.family == QUANTITATIVE and not self.scale and not self.is_plain:
            for row, codes in _exposed(cells, ordered).items():
                found["p_one_scale"][row] = self.exposure.slope(codes, "rank").p
        return found

    def test_with_effects(self, cells: Cells, ordered: Flags) -> Columns:
        return self.test(cells, ordered) | self.effects(cells, ordered)  # `Exposure.slope` keeps its fits.

    def effects(self, cells: Cells, ordered: Flags) -> Columns:
        exposed = _exposed(cells, ordered)
        if len(exposed) < len(cells):
            found = super().effects(cells, ordered)
        else:
            found = {name: np.zeros(len(cells)) for name in ("beta", "se", "n", "joint_carriers")}
        per_unit = 1 / self._spread
        for row, codes in exposed.items():
            slope = self.exposure.slope(codes)
            found["beta"][row], found["se"][row] = slope.beta * per_unit, slope.se * per_unit
            found["n"][row], found["joint_carriers"][row] = (
                np.count_nonzero(codes > k) for k in (MISSING, 0)
            )
        return found

    def unbinned(self, effects: Columns, cells: Cells, ordered: Flags) -> Columns:
        if not (exposed := _exposed(cells, ordered)):
            return effects
        rows, found = list(exposed), self.effects(cells, ordered)
        found |= {
            "beta_lower": found["beta"] - Z_95 * found["se"],
            "beta_upper": found["beta"] + Z_95 * found["se"],
        }
        influential = np.full((len(cells), 1), np.nan)
        influential[rows, 0] = [self.exposure.slope(codes).influential for codes in exposed.values()]
        without = cells.without(np.arange(len(self.exposure.values)) == influential)
        found |= {
            "df": np.ones(len(cells)),
            "p_without_influential": self.test(without, ordered)["p_interaction"],
        }
        return {name: np.where(ordered, values, found.get(name, np.nan)) for name, values in effects.items()}

    @cached_property
    def _spread(self) -> float:
        return float(self.exposure.values.std())


def _exposed(cells: Cells, ordered: Flags) -> dict[int, Codes]:
    """Return the rows of a batch that pair a feature with the exposure, each with that feature's levels."""
    rows = np.flatnonzero(~ordered).tolist() if len(cells.shape) == 2 else []
    # A sample that is left out has the cell -1, which this rounds down to a missing call.
    return {row: (cells.cell[row] // cells.shape[1]).astype(np.int8) for row in rows}
