"""Put two sets of features on the same samples into one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from gxgscan.data import (
    Features,
    SparseCodes,
    Trait,
)
from gxgscan.errors import InputError
from gxgscan.io.tables import examples


def join_features(first: Features, second: Features) -> Features:
    """Put two sets of features into one, such as genes' burdens and common SNPs.

    Parameters
    ----------
    first, second
        Features on the same samples, with different names.

    Returns
    -------
    Features
        Those of `first` and then those of `second`, with the samples in the order of `first`.
    """
    order = second.samples.get_indexer(first.samples)
    if len(first.samples) != len(second.samples) or (order < 0).any():
        differing = first.samples.symmetric_difference(second.samples)
        raise InputError(
            f"Features can be joined only on the same samples, but {len(differing):,} are in one set alone: "
            f"{examples(differing)}. Build both with one trait, on the samples that the files share."
        )
    if any(each.selector is not None or "group" in each.table for each in (first, second)):
        raise InputError(
            "Effect-based and within-gene features cannot be joined to others. Search them alone."
        )
    if shared := sorted(set(first.names) & set(second.names)):
        raise InputError(f"Both sets have a feature called {examples(shared)}. Leave it out of one of them.")
    notes = list(dict.fromkeys([*first.counts.get("notes", ()), *second.counts.get("notes", ())]))
    return replace(
        first,
        table=pd.concat([first.table, second.table], ignore_index=True),
        codes=vstack([csr_array(first.codes), csr_array(second.codes[:, order])], format="csr"),
        variants=pd.concat([first.variants, second.variants], ignore_index=True),
        excluded=pd.concat([first.excluded, second.excluded]).drop_duplicates(ignore_index=True),
        counts=first.counts | {"features": len(first) + len(second), "joined": second.counts, "notes": notes},
        minor_counts=vstack([_minor_counts(first), _minor_counts(second)[:, order]], format="csr"),
        settings=first.settings | {"joined": second.settings},
        levels=first.levels | second.levels,
        nearby=first.nearby or second.nearby,
        remake=first.remake and second.remake and partial(_remake_both, first.remake, second.remake),
    )


def _minor_counts(features: Features) -> SparseCodes:
    """Return `Features.minor_counts`. SNPs get empty rows, since only a gene's variants are read from it."""
    if features.minor_counts is not None:
        return features.minor_counts
    return cast(SparseCodes, csr_array((len(features.variants), len(features.samples)), dtype=np.int8))


def _remake_both(
    first: Callable[[Trait], Features], second: Callable[[Trait], Features], trait: Trait
) -> Features:
    features = first(trait)
    return join_features(features, second(trait.for_samples(features.samples)))
