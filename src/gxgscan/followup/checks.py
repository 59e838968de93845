"""What a sceptical reader asks of a signal's lead, and the reason for its verdict in plain words.

Does it hold on each scale? Which adjustment weakens it? Does it rest on one variant or one person? Is its
effect the same in each ancestry group and category?
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Integers
from gxgscan.features.composition import FeatureVariants
from gxgscan.followup.batches import Batches
from gxgscan.followup.interaction import InteractionModel
from gxgscan.followup.preparation import RunTests
from gxgscan.models.cells import Cells, reciprocal
from gxgscan.models.regression import Columns
from gxgscan.result.words import listed, scale_in_words

CHECKING = "checking signals"
VARIANTS_TRIED = 3
"""So many of a gene's variants, those whose joint carriers depart most, are each left out in turn."""
MOST_CATEGORIES = 12
"""A covariate with more categories, such as a batch, gets no effect for each."""
SUBGROUP_COLUMNS = ["n", "joint_carriers", "smallest_group", "beta", "se"]


class Check(NamedTuple):
    """One row of `checks.tsv`. `row` is the lead's row of `Batches`."""

    row: int
    check: str
    detail: str
    p: float


@dataclass(frozen=True)
class Checks:
    """Checks the lead rows of signals."""

    batches: Batches
    run: RunTests
    leads: Integers

    @cached_property
    def _test(self) -> InteractionModel:
        return self.run.tests.exact

    def scales(self) -> list[Check]:
        """Test on each scale, and on the logarithm's if the trait is positive."""
        test, model = self._test, self._test.model
        also = "log" if "log" in model.family.scale_names(model.values) else None

        def by_scale(cells: Cells, ordered: Flags) -> Columns:
            found = test.by_scale(cells, ordered, links=True, also=also)
            return {name: each["p_interaction"] for name, each in found.items()}

        found = self.batches.columns(CHECKING, by_scale, test.fitted, self.leads)
        return [
            Check(row, "scale", name, values[at])
            for at, row in enumerate(self.leads.tolist())
            for name, values in found.items()
        ]

    def adjustments(self) -> list[Check]:
        """Test with no adjustment, and with each alone. One that does not apply to a lead is left out."""
        run, plain, nuisance = self.run, self.run.plain, self._test.nuisance
        assert nuisance is not None
        nothing = replace(nuisance, covariates=nuisance.covariates[:, :0], leads=nuisance.leads[:, :0])
        alone = replace(nothing, relatives=None)
        tests = {"plain": plain, "variance": replace(plain, by_level=True)}
        tests["covariate"] = replace(plain, nuisance=replace(alone, covariates=nuisance.covariates))
        tests["lead variant"] = replace(plain, nuisance=replace(alone, leads=nuisance.leads))
        if run.curved:
            tests["curvature"] = run.sizes.quick.plain()
        if related := plain.model.relatedness:
            tests["relatives"] = replace(plain.on(related.independent), nuisance=nothing)

        def with_each(cells: Cells, ordered: Flags) -> Columns:
            return {name: each.test(cells, ordered)["p_interaction"] for name, each in tests.items()}

        found = self.batches.columns(CHECKING, with_each, self._test.fitted, self.leads)
        return [
            Check(row, name, self._detail(row, name), values[at])
            for at, row in enumerate(self.leads.tolist())
            for name, values in found.items()
            if name == "plain" or not np.isclose(values[at], found["plain"][at], rtol=1e-3, atol=0)
        ]

    def _detail(self, row: int, adjustment: str) -> str:
        """Name the covariates or the variants behind an adjustment."""
        if adjustment == "curvature":
            return ", ".join(self.run.curved)
        if adjustment not in ("covariate", "lead variant") or self._test.nuisance is None:
            return ""
        terms = self._test.nuisance.terms(self.batches.cells([row]))
        if adjustment == "lead variant":
            return ", ".join(np.array(self.run.lead_variants)[terms.leads[0]])
        members = np.array(self.batches.combinations[row])[terms.predicted[0].any(axis=1)]
        return ", ".join(dict.fromkeys(filter(None, map(self._best_predictor, members.tolist()))))

    def _best_predictor(self, feature: int) -> str:
        """Return the covariate that differs most between a feature's levels."""
        owners, columns = self._covariate_columns
        if not owners:
            return ""
        cells = Cells.of(self.batches.features.dense([feature])[None])
        return owners[int((reciprocal(cells.counts[0]) @ cells.totals(columns)[0] ** 2).argmax())]

    @cached_property
    def _covariate_columns(self) -> tuple[list[str], Any]:
        """The covariates as standardised columns, with one for each category, and the name behind each."""
        parts = {
            str(name): pd.get_dummies(column.to_frame()).to_numpy(np.float64)
            for name, column in self.run.covariates.items()
        }
        columns = np.hstack([np.empty((len(self.batches.features.samples), 0)), *parts.values()])
        owners = [name for name, part in parts.items() for _ in part.T]
        return owners, (columns - columns.mean(axis=0)) * reciprocal(columns.std(axis=0))

    def influential_variants(self) -> list[Check]:
        """Test each lead that holds a gene without that variant whose loss weakens it most."""
        features = self.batches.features
        if features.minor_counts is None:
            return []
        work = partial(self._without_variants, FeatureVariants(features))
        answers = self.batches.tasks.map(CHECKING, work, self.leads.tolist())
        return [
            Check(row, "without variant", str(features.variants["variant"].iloc[int(found[0])]), found[1])
            for row, found in zip(self.leads.tolist(), answers, strict=True)
            if len(found)
        ]

    def _without_variants(self, parts: FeatureVariants, row: int) -> Any:
        """Return the most influential variant's row and the p without it; or nothing, if there is no gene."""
        features, model = self.batches.features, self._test.model
        assert features.minor_counts is not None
        members = self.batches.combinations[row]
        codes = features.dense(list(members))
        of_joint_carriers = (model.response - model.fitted) * (codes > 0).all(axis=0)
        of_joint_carriers *= np.sign(of_joint_carriers.sum())
        dropped, tables = [], []
        for place, feature in enumerate(members):
            if features.table["kind"].iloc[feature] not in ("gene", "pathway"):
                continue
            own = parts.variants(feature)
            if "chosen" in features.variants:
                own = own[features.variants["chosen"].to_numpy()[own]]
            influence = np.asarray((features.minor_counts[own] > 0) @ of_joint_carriers)
            for variant in own[np.argsort(-influence, kind="stable")[:VARIANTS_TRIED]]:
                tables.append(codes.copy())
                tables[-1][place] = parts.codes(feature, own[own != variant]) if len(own) > 1 else 0
                dropped.append(variant)
        if not dropped:
            return np.empty(0)
        ordered = self.batches.ordered[[row]]
        found = [self._test.test(Cells.of(each[None]), ordered)["p_interaction"].item() for each in tables]
        p = np.nan_to_num(found, nan=1)  # With nothing left to test, no evidence is left.
        return np.array([dropped[int(np.argmax(p))], np.max(p)])

    def subgroups(self) -> pd.DataFrame:
        """Return each lead's effect in each ancestry group and category, with its `row`."""
        groups = list(self._groups()) if len(self.leads) else []
        sizes = self.run.sizes.affordable(
            len(groups) * len(self.leads), int(self.batches.orders.max(initial=1))
        )
        tables = [pd.DataFrame(columns=["row", "covariate", "group", *SUBGROUP_COLUMNS])] * (not groups)
        for covariate, group, members in groups:
            within = partial(_effects_within, sizes, members)
            found = self.batches.columns(CHECKING, within, sizes.fitted, self.leads)
            head = {"row": self.leads, "covariate": covariate, "group": group}
            tables.append(pd.DataFrame(head | {name: found[name] for name in SUBGROUP_COLUMNS}))
        types = {"row": "int64", "covariate": "str", "group": "str", "beta": "float64", "se": "float64"}
        return pd.concat(tables, ignore_index=True).astype(dict.fromkeys(SUBGROUP_COLUMNS, "int64") | types)

    def _groups(self) -> Iterator[tuple[str, str, Flags]]:
        ancestry, columns = self.run.ancestry, self.run.covariates.items()
        for name, column in [("ancestry group", pd.Series(ancestry)), *columns][ancestry is None :]:
            codes, labels = pd.factorize(column, sort=True)
            is_measured = name != "ancestry group" and pd.api.types.is_numeric_dtype(column)
            if 2 <= len(labels) <= (2 if is_measured else MOST_CATEGORIES):
                for code, label in enumerate(labels):
                    yield str(name), f"{label:g}" if is_measured else str(label), codes == code


def _effects_within(sizes: InteractionModel, members: Flags, cells: Cells, ordered: Flags) -> Columns:
    """Return the effects among some samples, and the fewest of them who carry the same features."""
    cells = cells.without(~members)
    carried = (cells.levels > 0) @ 2 ** np.arange(len(cells.shape))
    counts = cells.counts @ (carried[:, None] == np.unique(carried))
    smallest = np.where(counts > 0, counts, counts.max(axis=1, keepdims=True)).min(axis=1)
    return sizes.effects(cells, ordered) | {"smallest_group": smallest}


def confounded_reason(checks: list[Check]) -> str:
    """Return why a lead is confounded: by that adjustment among its checks which weakens it most."""
    causes = {
        "variance": "The trait's variance differs between the levels of a feature",
        "covariate": "One feature's effect differs with {}, which also predicts the other",
        "lead variant": "The features together tag the main effect of {}",
        "curvature": "The effect of {} is curved, and the features are related to it",
        "relatives": "Relatives share both these genotypes and the trait",
    }
    found = [each for each in checks if each.check in causes]
    if not found:
        return "It passes the plain test, but not the test with every adjustment."
    worst = max(found, key=lambda each: np.nan_to_num(each.p, nan=1))
    cause = causes[worst.check].format(listed(worst.detail.split(", "), 3) or "a covariate")
    return f"{cause}. It does not pass once that is allowed for."


def scale_reason(checks: list[Check], threshold: float) -> str:
    """Return the scales on which a lead passes, and those on which it does not."""
    scales = [each for each in checks if each.check == "scale"]
    passed, failed = (
        [each.detail for each in scales if (each.p <= threshold) == does] for does in (True, False)
    )
    if not passed or not failed:
        return "It passes on some scales only, so its main effects could explain it."
    passed_on, failed_on = (listed(list(map(scale_in_words, each)), 5) for each in (passed, failed))
    return f"It passes on {passed_on}. It does not on {failed_on}, where its main effects could explain it."
