"""Traits and null models made from plain arrays."""

import numpy as np
import pandas as pd

from gxgscan.data import Trait
from gxgscan.models import BINARY, QUANTITATIVE, fit_null_model


def trait_of(values, covariates=None, *, family=None, offset=None):
    values = np.asarray(values, dtype=float)
    samples = pd.Index([f"s{i}" for i in range(len(values))])
    table = pd.DataFrame(index=range(len(values))) if covariates is None else pd.DataFrame(covariates)
    family = family or (BINARY if set(values) == {0, 1} else QUANTITATIVE)
    return Trait("y", samples, values, family, table.reset_index(drop=True), offset=offset)


def model_of(values, covariates=None, **options):
    return fit_null_model(trait_of(values, covariates, **options))
