"""Multifactor dimensionality reduction (MDR) as scikit-learn estimators. They need the extra `sklearn`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("gxgscan.estimators needs scikit-learn: pip install scikit-learn") from error

from gxgscan.api import scan
from gxgscan.data import MISSING, Codes, Floats, Integers, Trait
from gxgscan.engine import MAX_LEVELS
from gxgscan.errors import InputError
from gxgscan.execution import thread_count
from gxgscan.io.traits import trait_from_values
from gxgscan.models import fit_null_model, joint_cells
from gxgscan.replication.alleles import genotype_label
from gxgscan.result.rows import combinations_of
from gxgscan.search.mdr import risk_maps
from gxgscan.settings import SearchSettings

__all__ = ["MDRClassifier", "MDRRegressor"]

_ANY_COLUMNS: dict[str, Any] = {"dtype": None, "ensure_all_finite": False}
"""The keywords with which scikit-learn lets labels and missing calls through."""
_THIRDS = (1 / 3, 2 / 3)


class _Coding:
    """How one column's values become levels: each its own, or thirds if there are too many."""

    def __init__(self, column: NDArray[Any]) -> None:
        values = _values(column)
        distinct = pd.Index(np.unique(values[pd.notna(values)]))
        if distinct.isin([-1, 0, 1, 2]).all() and 2 in distinct:
            distinct = distinct.drop(MISSING, errors="ignore")
        self.levels, self.cut_points = distinct, None
        if len(distinct) > MAX_LEVELS and values.dtype.kind != "f":
            raise InputError(
                f"A column holds {len(distinct):,} different labels, such as {distinct[0]!r}, and MDR takes "
                f"at most {MAX_LEVELS}. Group them, or leave the column out."
            )
        if len(distinct) > MAX_LEVELS:
            self.cut_points = np.unique(np.nanquantile(values, _THIRDS))

    def __call__(self, column: NDArray[Any]) -> Codes:
        """Return the levels. A value that the training data did not hold is missing."""
        values = _values(column)
        if self.cut_points is None:
            return np.asarray(self.levels.get_indexer(pd.Index(values)), dtype=np.int8)
        thirds = np.searchsorted(self.cut_points, values)
        return np.asarray(np.where(np.isnan(values), MISSING, thirds), dtype=np.int8)


def _values(column: NDArray[Any]) -> NDArray[Any]:
    """Return a column as numbers or else as labels, with NaN where a call is missing."""
    if column.dtype.kind in "OUS":
        column = np.where(pd.isna(column), np.nan, column.astype(object))
        if any(isinstance(each, str) for each in column):
            return np.array(
                [genotype_label(str(each)) if pd.notna(each) else each for each in column], object
            )
    numbers = column.astype(np.float64)
    if np.isinf(numbers).any():
        raise InputError("X holds an infinite value. Write NaN for a missing call.")
    return numbers


class _MDR(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What the classifier and the regressor share: the search, and the cell of each sample."""

    def __init__(
        self,
        order: int | str | Sequence[int] = 2,
        *,
        criterion: Literal["ba", "ig"] = "ba",
        folds: int = SearchSettings.folds,
        n_permutations: int = 0,
        random_state: int = SearchSettings.seed,
        n_jobs: int | None = None,
    ) -> None:
        self.order = order
        self.criterion = criterion
        self.folds = folds
        self.n_permutations = n_permutations
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _search(self, columns: NDArray[Any], values: Floats, trait_type: str) -> tuple[Integers, Floats]:
        """Choose the best combination. Return each sample's cell, and GMDR's sums for each cell."""
        if self.criterion not in ("ba", "ig"):
            raise InputError(f"The criterion must be ba or ig; got {self.criterion!r}.")
        orders = sorted({min(order, columns.shape[1]) for order in SearchSettings(self.order).orders})  # type: ignore[arg-type]
        if len(orders) > 1 and not self.folds:
            raise InputError("Cross-validation chooses among several orders, so `folds` cannot be 0.")
        codings = [_Coding(column) for column in columns.T]
        codes = np.array([coding(column) for coding, column in zip(codings, columns.T, strict=True)])
        names = _check_feature_names_in(self).tolist()
        levels = pd.DataFrame(np.where(codes == MISSING, np.nan, codes).astype(np.float32).T, columns=names)
        trait: Trait = trait_from_values(values, samples=levels.index.astype(str), trait_type=trait_type)
        self.result_ = scan(
            levels,
            trait,
            order=orders,
            score=self.criterion,
            folds=min(self.folds, len(values)),
            n_permutations=self.n_permutations,
            top=10,
            follow_up=False,
            structure=False,
            seed=SearchSettings.seed if self.random_state is None else self.random_state,
            threads=thread_count(None) if self.n_jobs == -1 else self.n_jobs or 1,
        )
        by_folds = self.result_.record.best_models.get("mdr")
        self.features_ = tuple(by_folds["features"] if by_folds else combinations_of(self.result_.table)[0])
        self.columns_ = [names.index(name) for name in self.features_]
        self._codings = [codings[column] for column in self.columns_]
        chosen = codes[self.columns_]
        cell_of, self._shape = joint_cells(chosen)
        grid = risk_maps([chosen], fit_null_model(trait))[0].reshape(-1, 4)
        # One more cell, last, stands for the samples with a missing call or an unseen level.
        grid = np.vstack([grid, np.zeros(4)])
        self._high_risk = (grid[:, 3] > 0) & (grid[:, 0] > 0)
        return cell_of, grid

    def _cells(self, X: ArrayLike) -> Integers:
        """Return each sample's cell, or -1 if it has none."""
        check_is_fitted(self)
        columns = validate_data(self, X, reset=False, **_ANY_COLUMNS).T[self.columns_]
        codes = np.array([coding(column) for coding, column in zip(self._codings, columns, strict=True)])
        has_cell = ((codes >= 0) & (codes < np.array(self._shape)[:, None])).all(axis=0)
        return np.where(has_cell, np.ravel_multi_index(tuple(codes), self._shape, mode="clip"), -1)

    def transform(self, X: ArrayLike) -> Floats:
        """Reduce the samples to MDR's one new feature.

        Parameters
        ----------
        X
            Samples x features, as in `fit`.

        Returns
        -------
        numpy.ndarray
            Samples x 1: 1 for a cell of high risk or of a high trait, and otherwise 0.
        """
        cells = self._cells(X)
        return np.asarray(self._high_risk[cells, None], dtype=np.float64)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[Any]:
        """Name the column that `transform` gives.

        Parameters
        ----------
        input_features
            The names of the columns of `X`, by default those seen in `fit`.

        Returns
        -------
        numpy.ndarray
            One name: those of the chosen features, joined by `_x_`.
        """
        check_is_fitted(self)
        return np.array(["_x_".join(_check_feature_names_in(self, input_features)[self.columns_])], object)


class MDRClassifier(ClassifierMixin, _MDR):  # type: ignore[misc]
    """Find the combination of features whose cells best tell cases from controls, and predict by its cells.

    A cell is high risk if its share of cases reaches that of all the training samples. A sample with a
    missing call, or in a cell that training never saw, is low risk.

    Parameters
    ----------
    order
        The number of features in a combination, or all of them if there are fewer. Of several, such as
        `"1-3"`, the one with the best testing accuracy is taken.
    criterion
        `"ba"` ranks by balanced accuracy, as MDR does, and `"ig"` by information gain.
    folds
        The combination that wins most of this many folds is chosen. With 0, the best on all samples is.
    n_permutations
        The null draws behind the corrected p-values in `result_`.
    random_state
        The seed of the folds and the draws.
    n_jobs
        Threads; -1 for all. By default one.

    Attributes
    ----------
    features_, columns_
        The chosen features' names, and their places in `X`.
    result_
        The `Result` of the search, without the follow-up.
    classes_
        The two labels, sorted. The second is the case.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Search the combinations, and learn which cells of the best are high risk.

        Parameters
        ----------
        X
            Samples x features: genotypes or other categories, as numbers or labels, with NaN for a missing
            call. A column of more than eight different numbers is cut into thirds.
        y
            One of two labels for each sample.

        Returns
        -------
        MDRClassifier
        """
        columns, labels = validate_data(self, X, y, ensure_min_samples=2, **_ANY_COLUMNS)
        check_classification_targets(labels)
        self.classes_, is_case = np.unique(labels, return_inverse=True)
        if len(self.classes_) != 2:
            found = "1 class" if len(self.classes_) == 1 else f"{len(self.classes_):,} classes"
            raise InputError(f"Only binary classification is supported, and y has {found}.")
        _, grid = self._search(columns, is_case.astype(np.float64), "binary")
        # Half a case and half a control, by weight, keep a small cell's probability off 0 and 1.
        added = is_case.var()
        shares = (grid[:, 1] + added) / (grid[:, 1] + grid[:, 2] + 2 * added)
        # MDR calls a tie high risk, so that must be the likelier class too.
        self._risks = np.where(self._high_risk, shares.clip(min=np.nextafter(0.5, 1)), shares.clip(max=0.5))
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Call the samples in high-risk cells cases.

        Parameters
        ----------
        X
            Samples x features, as in `fit`.

        Returns
        -------
        numpy.ndarray
            One of `classes_` for each sample.
        """
        cells = self._cells(X)
        return np.asarray(self.classes_[self._high_risk[cells].astype(np.intp)])

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Give each sample its cell's share of cases, as if cases and controls were equally common.

        Parameters
        ----------
        X
            Samples x features, as in `fit`.

        Returns
        -------
        numpy.ndarray
            Samples x 2: the probabilities of `classes_`. High-risk cells are those above one half.
        """
        cells = self._cells(X)
        return np.column_stack([1 - self._risks[cells], self._risks[cells]])


class MDRRegressor(RegressorMixin, _MDR):  # type: ignore[misc]
    """Find the combination of features whose cells best tell high from low values, and predict their means.

    The search is that of generalised MDR. The parameters and attributes are those of `MDRClassifier`.
    A sample with a missing call, or in a cell that training never saw, gets the mean of all samples.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Search the combinations, and learn the mean of each cell of the best.

        Parameters
        ----------
        X
            Samples x features, as in `MDRClassifier.fit`.
        y
            A number for each sample.

        Returns
        -------
        MDRRegressor
        """
        columns, values = validate_data(self, X, y, ensure_min_samples=2, y_numeric=True, **_ANY_COLUMNS)
        values = values.astype(np.float64)
        cell_of, grid = self._search(columns, values, "quantitative")
        sums = np.bincount(cell_of[cell_of >= 0], values[cell_of >= 0], len(grid))
        self._means = np.where(grid[:, 0] > 0, sums / grid[:, 0].clip(min=1), values.mean())
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Give each sample the mean of its cell.

        Parameters
        ----------
        X
            Samples x features, as in `fit`.

        Returns
        -------
        numpy.ndarray
            One number for each sample.
        """
        cells = self._cells(X)
        return np.asarray(self._means[cells])
