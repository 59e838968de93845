"""The null model of a trait, with one module for each trait family.

`null` fits a trait on the `design` of its covariates, and `regression` adds a combination's cells to that.
Whatever differs between kinds of trait is behind `Family`, which each family's module implements.
"""

from gxgscan.models.algebra import single_threaded_algebra
from gxgscan.models.binary import BINARY, logistic_log_odds, wilson_interval
from gxgscan.models.cells import joint_cells
from gxgscan.models.design import covariate_bytes
from gxgscan.models.family import Family
from gxgscan.models.null import NullModel, fit_null_model
from gxgscan.models.quantitative import QUANTITATIVE
from gxgscan.models.structure import Structure
from gxgscan.models.survival import SURVIVAL

__all__ = [
    "BINARY",
    "QUANTITATIVE",
    "SURVIVAL",
    "Family",
    "NullModel",
    "Structure",
    "covariate_bytes",
    "fit_null_model",
    "joint_cells",
    "logistic_log_odds",
    "single_threaded_algebra",
    "wilson_interval",
]
