"""What is known of the samples' ancestry and kinship, in the form that the null model takes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gxgscan.data import Floats, Integers

if TYPE_CHECKING:
    from gxgscan.models.mixed import Kinship
    from gxgscan.structure.kinship import Relatives


@dataclass(frozen=True, eq=False)
class Structure:
    """The structure of a trait's samples. Every array has one entry for each of them."""

    terms: Mapping[str, Floats] = field(default_factory=dict)
    """More covariates by name: ancestry components, the load of rare variants and its square, and sex."""
    relatives: Relatives | None = None
    groups: Integers | None = None
    """Each sample's ancestry group, numbered from 1 by falling size; or None without components."""
    predictions: Mapping[str, Floats] = field(default_factory=dict)
    """Under `loco`: for each chromosome, the trait's prediction from all the others."""
    record: dict[str, Any] = field(default_factory=dict)
    """What was found, as JSON values. Its `sentences` say so for the user."""
    digest: str = ""
    """A digest of the inputs behind all this, which is empty if the null model needs none of it."""

    @property
    def kinship(self) -> Kinship | None:
        return self.relatives.kinship if self.relatives else None

    @property
    def whole_prediction(self) -> Floats:
        """The prediction from every chromosome, up to a factor: each is in all of `predictions` but one."""
        return np.asarray(np.mean(list(self.predictions.values()), axis=0))

    @property
    def n_samples(self) -> int:
        arrays = [*self.terms.values(), *self.predictions.values()]
        return self.relatives.n_samples if self.relatives is not None else len(arrays[0])

    def take(self, rows: Integers) -> Structure:
        """Return the structure of some of the samples."""
        if not self.digest or np.array_equal(rows, np.arange(self.n_samples)):
            return self
        return replace(
            self,
            terms={name: values[rows] for name, values in self.terms.items()},
            relatives=None if self.relatives is None else self.relatives.take(rows),
            groups=None if self.groups is None else self.groups[rows],
            predictions={chrom: values[rows] for chrom, values in self.predictions.items()},
        )
