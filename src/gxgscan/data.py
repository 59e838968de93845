"""Plain containers that pass between reading, collapsing and searching."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gxgscan.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from gxgscan.models import Family, Structure
    from gxgscan.qc.markers import Markers

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.int8]
SparseCodes: TypeAlias = "csr_array[np.int8, tuple[int, int]]"
Combination: TypeAlias = tuple[int, ...]
"""Rows of `Features`, in rising order."""

MISSING = -1
"""The code of a missing call."""


def exclusions(kind: str, names: ArrayLike, reasons: str | ArrayLike) -> pd.DataFrame:
    """Return rows of `excluded.tsv`: things of one kind that were left out, with one reason or one each."""
    return pd.DataFrame({"kind": kind, "id": names, "reason": reasons}, dtype="str")


def no_exclusions() -> pd.DataFrame:
    """Return an empty table of things that were left out. `kind` is sample, variant, feature or covariate."""
    return pd.DataFrame(columns=["kind", "id", "reason"], dtype=str)


@dataclass(frozen=True)
class Trait:
    """A trait and its covariates, on the samples that have them all. `read_trait` makes one."""

    name: str
    samples: pd.Index[str]
    values: Floats
    """1 for a case and 0 for a control; or the measurement; or the time, with a minus sign if censored."""
    family: Family
    """Whether it is binary, quantitative or a time to an event, and hence how it is modelled."""
    covariates: pd.DataFrame
    """One row per sample; numeric columns are linear terms and text columns are categories."""
    case_label: str | None = None
    control_label: str | None = None
    excluded: pd.DataFrame = field(default_factory=no_exclusions)
    offset: Floats | None = None
    """A known term of each sample's linear predictor, in log odds or in the trait's units."""
    notes: tuple[str, ...] = ()
    """Sentences for the user about how the trait and the covariates were read."""
    full_ids: dict[str, str] = field(default_factory=dict)
    """Each sample's FID_IID, if its table has family IDs. Genotypes whose IIDs repeat are matched by it."""
    condition_terms: tuple[str, ...] = ()
    """Those columns of `covariates` that stand for the variants or genes of `condition`."""
    structure: Structure | None = None
    """The samples' ancestry and kinship, once `with_structure` has estimated them."""
    event: str | None = None
    """For a time to an event, the name of the column that says whether it happened."""

    def __repr__(self) -> str:
        kind = self.family.name if self.n_cases is None else f"{self.n_cases:,} cases"
        kind = kind if self.n_events is None else f"{self.n_events:,} events"
        covariates = ", ".join(map(str, self.covariates)) or "none"
        return f"<Trait {self.name}: {len(self.samples):,} samples, {kind}; covariates: {covariates}>"

    @property
    def n_cases(self) -> int | None:
        """The number of cases, or None if the trait is not one of cases and controls."""
        return self.family.count_cases(self.values)

    @property
    def n_events(self) -> int | None:
        """The number of samples that had the event, or None if the trait is not a time to an event."""
        return None if self.event is None else int(np.count_nonzero(~np.signbit(self.values)))

    @property
    def own_covariates(self) -> list[str]:
        """The names of the covariates that came from the user's tables."""
        return [str(name) for name in self.covariates if name not in self.condition_terms]

    def only_samples(self, samples: pd.Index[str], reason: str) -> Trait:
        """Return the trait on those of its samples that are in `samples`, and list the rest as excluded."""
        kept = self.samples.isin(samples)
        if not kept.any():
            raise InputError(
                f"No sample is left, since for each {reason}. IDs are matched as text: the trait has "
                f"{', '.join(self.samples[:3])}, and the other input has {', '.join(samples[:3]) or 'none'}."
            )
        excluded = [self.excluded, exclusions("sample", self.samples[~kept], reason)]
        return replace(self.for_samples(self.samples[kept]), excluded=pd.concat(excluded, ignore_index=True))

    def for_samples(self, samples: pd.Index[str]) -> Trait:
        """Return the trait on `samples`, in their order. Each must be one of this trait's."""
        if samples is self.samples:
            return self
        rows = self.samples.get_indexer(samples)
        if (rows < 0).any():
            raise KeyError(f"no trait value for sample {samples[rows < 0][0]!r}")
        covariates = self.covariates.iloc[rows].reset_index(drop=True)
        offset = None if self.offset is None else self.offset[rows]
        kept = replace(self, samples=samples, values=self.values[rows], covariates=covariates, offset=offset)
        return replace(kept, structure=self.structure.take(rows)) if self.structure else kept


class EffectSelection(NamedTuple):
    """The variants among which effect-based collapsing chooses, anew for every draw and fold."""

    minor_counts: SparseCodes
    """Variants x samples: copies of the minor allele, in the order of `Features.variants`."""
    starts: Integers
    """Gene g has the variants from `starts[g]` up to `starts[g + 1]`. The genes are the first features."""
    bins: int
    """2 bins a burden as {0, more}, and 3 as {0, 1, more}."""


@dataclass(frozen=True)
class Features:
    """What the search combines: one categorical value per sample for each SNP or gene."""

    table: pd.DataFrame
    """`feature` (a unique name), `kind` (gene, snp or exposure), `chrom`, `start`, `end` and
    `n_variants`. With a `group` column, only features of one group are combined."""
    samples: pd.Index[str]
    codes: Codes | SparseCodes
    """Features x samples: levels from 0, or `MISSING`. Sparse where carriers are rare."""
    variants: pd.DataFrame = field(default_factory=pd.DataFrame)
    """One row per feature and variant behind it, grouped by feature in the order of `table`:
    `feature`, `variant`, `chrom`, `pos`, `ref`, `alt`, `minor_allele`, `maf`, `mac`, and for genes
    `consequence`, `impact` and `weight`."""
    excluded: pd.DataFrame = field(default_factory=no_exclusions)
    counts: dict[str, Any] = field(default_factory=dict)
    """What was read, kept and dropped, as JSON values."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The QC and collapsing settings that made these features, as JSON values."""
    selector: EffectSelection | None = None
    """Set if the trait itself decides which variants make up each feature."""
    levels: dict[str, list[str]] = field(default_factory=dict)
    """The label of each level, for the features that were given as labels."""
    remake: Callable[[Trait], Features] | None = None
    """Makes the same features for a trait on fewer samples, whose frequencies and QC differ."""
    minor_counts: SparseCodes | None = None
    """Rows of `variants` x samples: copies of the minor allele. It is set wherever there are genes."""
    nearby: Callable[[pd.DataFrame, pd.Index[str]], Features] | None = None
    """Reads from the genes' own files the common variants within some regions (`chrom`, `start`, `end`), on
    some samples. A file without an index is read to its end, so ask for all regions at once."""
    pairs: Integers | None = None
    """Pairs x 2 rows of `table`, each rising. If set, the search combines only these."""
    exposure: Floats | None = None
    """Each sample's value of a continuous exposure. The last feature is then that exposure, in bins."""
    markers: Markers | None = None
    """What the files show of ancestry and kinship, by sample ID. Without it, the features are the markers."""

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"<Features: {len(self):,} x {len(self.samples):,} samples; see .table>"

    @property
    def names(self) -> list[str]:
        return self.table["feature"].tolist()

    def noting(
        self, notes: Sequence[str] = (), excluded: pd.DataFrame | None = None, **counts: Any
    ) -> Features:
        """Return the same features with more `notes` for the user, more `excluded` rows or new `counts`."""
        if notes:
            counts["notes"] = [*self.counts.get("notes", ()), *notes]
        left_out = (
            self.excluded if excluded is None else pd.concat([self.excluded, excluded], ignore_index=True)
        )
        return replace(self, counts=self.counts | counts, excluded=left_out)

    def only_samples(self, samples: pd.Index[str], reason: str) -> Features:
        """Return the features on those of their samples that are in `samples`, and list the rest."""
        kept = self.samples.isin(samples)
        if kept.all():
            return self
        columns, selector = np.flatnonzero(kept), self.selector
        return replace(
            self.noting(excluded=exclusions("sample", self.samples[~kept], reason)),
            samples=self.samples[kept],
            codes=self.codes[:, columns],
            exposure=None if self.exposure is None else self.exposure[columns],
            selector=selector and selector._replace(minor_counts=selector.minor_counts[:, columns]),
            minor_counts=None if self.minor_counts is None else self.minor_counts[:, columns],
        )

    def to_frame(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """Return the levels that are searched as a table, for example to check a hit with another program.

        Parameters
        ----------
        names
            The features to give. By default all, which takes two bytes for each sample and feature.

        Returns
        -------
        pandas.DataFrame
            Samples x features, indexed by sample ID, with NA for a missing call. An exposure has its values.
        """
        names = self.names if names is None else [names] if isinstance(names, str) else list(names)
        rows = pd.Index(self.names).get_indexer(pd.Index(names)).astype(np.int64)
        if (rows < 0).any():
            raise InputError(f"No feature is called {names[rows.argmin()]!r}. Their names are in .names.")
        columns: dict[str, Any] = {}
        for name, kind, codes in zip(names, self.table["kind"].iloc[rows], self.dense(rows), strict=True):
            if kind == "exposure" and self.exposure is not None:
                columns[name] = self.exposure
            elif kind == "exposure":
                columns[name] = pd.Categorical.from_codes(codes, pd.Index(self.levels[name]))
            else:
                columns[name] = pd.arrays.IntegerArray(codes, codes == MISSING)
        return pd.DataFrame(columns, index=self.samples.rename("IID"))

    def dense(self, rows: Integers | list[int] | slice) -> Codes:
        """Return the codes of some features as an ordinary array, features x samples."""
        return dense_rows(self.codes, rows)


def dense_rows(codes: Codes | SparseCodes, rows: Integers | list[int] | slice) -> Codes:
    """Return some rows of a matrix of codes as an ordinary array, whether or not it is sparse."""
    chosen = codes[rows]
    return chosen if isinstance(chosen, np.ndarray) else chosen.toarray()


def row_chunks(n_rows: int, per_row: int, most: int) -> list[slice]:
    """Cut rows of `per_row` values into chunks of at most `most` values, but of one row at least."""
    step = max(most // max(per_row, 1), 1)
    return [slice(first, first + step) for first in range(0, n_rows, step)]
