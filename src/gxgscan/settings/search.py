"""The settings of a search, of the set tests and of a power study."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import NormalDist
from typing import Annotated, Any, Literal, get_args

from gxgscan.errors import InputError
from gxgscan.settings.fields import (
    Help,
    as_tuple,
    check_choice,
    checked_alpha,
    set_fields,
    split_names,
)

MAX_ORDER = 6
SIGNIFICANCE = 0.05
SMALLEST_P = 1e-300
"""The floor of a p-value, just above where floating point underflows."""
UPPER_QUANTILE = 0.975
"""Intervals are 95%."""
Z_95 = NormalDist().inv_cdf(UPPER_QUANTILE)
"""A 95% interval reaches this many standard errors to either side."""
MAPPED_FEATURES = 40
"""The most features whose pairs a run puts in `pairs.tsv`."""
HUB_ROWS = 3
"""A feature that is significant alone is a hub if it stands in this many significant rows."""
NullMethod = Literal["auto", "complete", "sampled"]
SCALES = ("raw", "rank", "log", "odds", "probit", "risk", "hazard")
TARGETED = "Targeted searches"


@dataclass(frozen=True)
class SearchSettings:
    """What to search and how to judge it. `gxgscan.scan` describes each field.

    An entry of `condition`, `anchor`, `between` or `combinations` may be a file, until the run has put
    the features' own names in its place.
    """

    orders: Annotated[
        tuple[int, ...], Help("K", "How many features to combine, up to 6: 2, or 1-4.", typed_as=list[str])
    ] = (2,)
    score: Annotated[Literal["ig", "ba"], Help("ig|ba", "Information gain, or MDR's balanced accuracy.")] = (
        "ig"
    )
    n_permutations: Annotated[
        int, Help("N", "Null draws that correct the scores for the search; 0 for none.")
    ] = 1000
    null: Annotated[
        NullMethod,
        Help("auto|complete|sampled", "Whether the draws scan every combination, or a sample of them."),
    ] = "auto"
    alpha: Annotated[float, Help("F", "The error rate at which a corrected p is significant.")] = SIGNIFICANCE
    scale: Annotated[
        str | None,
        Help("NAME", f"The scale that decides the verdict: {', '.join(SCALES)}. [default: all must agree]"),
    ] = None
    folds: Annotated[int, Help("N", "Cross-validation folds; 0 for none.")] = 10
    fold_column: Annotated[str | None, Help("NAME", "A column that gives each sample's fold.")] = None
    top: Annotated[int, Help("N", "Rows kept per order and per list, besides the interactions.")] = 1000
    pointwise: Annotated[int, Help("N", "Permutations for the leading rows' uncorrected p.")] = 0
    follow_up: Annotated[
        bool, Help("", "Skip the search for interactions, the verdicts and the cell tables.")
    ] = True
    seed: Annotated[int, Help("N", "The seed of every random choice.")] = 1
    condition: Annotated[
        tuple[str, ...], Help("NAMES", "Adjust for these variants or genes: A,B or a file of names.", "Trait")
    ] = ()
    anchor: Annotated[
        tuple[str, ...] | None, Help("NAMES", "Search these against all: A,B or a file of names.", TARGETED)
    ] = None
    between: Annotated[
        tuple[tuple[str, ...], tuple[str, ...]] | None,
        Help("A B", "Search one set against another; each is names or a file.", TARGETED, tuple[str, str]),
    ] = None
    combinations: Annotated[
        tuple[str | tuple[str, ...], ...] | None,
        Help("FILE", "Search only these combinations, one on each line.", TARGETED, list[Path]),
    ] = None
    exposure: Annotated[
        str | None, Help("NAME", "Search this column against all, or against --anchor.", TARGETED)
    ] = None
    screen: Annotated[int | None, Help("M", "Search only the M strongest SNPs.", TARGETED)] = None
    given: tuple[str, ...] = field(default=(), repr=False)
    """The settings that the user gave, even if at their defaults. Those are never overruled."""

    def __post_init__(self) -> None:
        set_fields(self, orders=_parse_orders(self.orders), given=tuple(sorted(self.given)))
        check_choice("score", self.score, ("ig", "ba"))
        check_choice("null", self.null, get_args(NullMethod))
        if self.scale is not None:
            set_fields(self, scale=str(self.scale).strip().lower())
            check_choice("scale", self.scale, SCALES)
        set_fields(self, alpha=checked_alpha(self.alpha))
        least = {
            "n_permutations": 0,
            "folds": 0,
            "top": 1,
            "pointwise": 0,
            "seed": 0,
            "screen": max(self.orders),
        }
        for name in least:
            if (value := getattr(self, name)) is not None:
                if not least[name] <= value < 2**63 or value != int(value):
                    raise InputError(f"`{name}` must be a whole number from {least[name]}; got {value}.")
                set_fields(self, **{name: int(value)})
        if self.folds == 1:
            raise InputError("Cross-validation needs at least 2 folds; `folds=0` turns it off.")
        if len(given := self.restrictions) > 1 and given != ["anchor", "exposure"]:
            raise InputError(
                f"`{given[0]}` and `{given[1]}` each restrict the search; give only one of them."
            )
        self._standardise_targets()
        self._refuse_unused_settings()

    def _refuse_unused_settings(self) -> None:
        if self.scale and not (self.follow_up and max(self.orders) > 1):
            cause = "`order=1`" if self.follow_up else "`follow_up=False`"
            raise InputError(
                f"`scale` is that of the interaction test, and {cause} runs none. Leave one out."
            )
        if self.null == "sampled" and not self.n_permutations:
            raise InputError(
                '`null="sampled"` needs null draws, and `n_permutations=0` gives none. Leave one out.'
            )

    def _standardise_targets(self) -> None:
        def names(entries: Any) -> tuple[str, ...]:
            return tuple(map(str, as_tuple(entries)))

        set_fields(self, condition=names(self.condition))
        if self.anchor is not None:
            set_fields(self, anchor=names(self.anchor))
        if self.between is not None:
            if len(as_tuple(self.between)) != 2:
                raise InputError("`between` takes two sets of names.")
            set_fields(self, between=tuple(map(names, self.between)))
        if self.combinations is not None:
            entries = as_tuple(self.combinations)
            set_fields(
                self, combinations=tuple(str(e) if isinstance(e, str | Path) else names(e) for e in entries)
            )

    def was_given(self, name: str) -> bool:
        """Return whether the user asked for a setting's value, as opposed to leaving it at its default."""
        return name in self.given or getattr(self, name) != getattr(SearchSettings, name)

    @property
    def restrictions(self) -> list[str]:
        """The names of the settings that narrow this search."""
        names = ["screen", "anchor", "between", "combinations", "exposure"]
        return [name for name in names if getattr(self, name) is not None]


def _parse_orders(order: Any) -> tuple[int, ...]:
    """Return the orders, rising, that are given as `2`, `"1-4"`, `"1,3"` or a sequence of those."""
    try:
        spans = [
            part.split("-", 1) for part in split_names(order if isinstance(order, Iterable) else str(order))
        ]
        orders = {k for span in spans for k in range(int(span[0]), min(int(span[-1]), MAX_ORDER + 1) + 1)}
    except ValueError:
        orders = set()
    if not orders or min(orders) < 1 or max(orders) > MAX_ORDER:
        raise InputError(f"`order` must be from 1 to {MAX_ORDER}, such as 2 or 1-4; got {order!r}.")
    return tuple(sorted(orders))


POWER_REPLICATES, POWER_DRAWS = 100, 199
"""A power study's data sets for each point of its grid, and its null draws for each test."""
SET_TESTS = ("burden", "skat", "skato", "spa")


@dataclass(frozen=True)
class SetSettings:
    """The set tests to run. `gxgscan.set_tests` describes each field."""

    tests: Annotated[tuple[str, ...], Help("NAMES", "The tests to run.")] = SET_TESTS
    beta: Annotated[
        tuple[float, float], Help("A B", "Weight by this beta density of the MAF; 1 1 for none.")
    ] = (1.0, 25.0)
    n_permutations: Annotated[int, Help("N", "Null draws for SPA.")] = SearchSettings.n_permutations
    seed: Annotated[int, Help("N", "The seed of every random choice.")] = SearchSettings.seed
    alpha: Annotated[float, Help("F", "The error rate at which a corrected p is significant.")] = SIGNIFICANCE
    condition: Annotated[
        tuple[str, ...], Help("NAMES", "Adjust for these variants or genes: A,B or a file of names.", "Trait")
    ] = ()

    def __post_init__(self) -> None:
        tests = tuple(name.lower().replace("-", "") for name in split_names(self.tests))
        set_fields(self, tests=tests, alpha=checked_alpha(self.alpha))
        beta, n_permutations = self.beta, self.n_permutations
        if not tests or not set(tests) <= set(SET_TESTS):
            raise InputError(
                f"`tests` must be among {', '.join(SET_TESTS)}; got {', '.join(tests) or 'none'}."
            )
        if len(beta) != 2 or not all(0 < each <= 100 for each in beta):
            raise InputError(f"The beta weights need two numbers above 0 and at most 100; `beta` is {beta}.")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"`seed` must be a whole number from 0; got {self.seed}.")
        if "spa" in tests and n_permutations < 1:
            raise InputError(
                'SPA needs at least 1 permutation; to skip it, give `tests="burden,skat,skato"`.'
            )
