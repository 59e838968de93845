"""The null model of a trait, with one module for each trait family."""

from gxgscan.models.family import BINARY, QUANTITATIVE, Family
from gxgscan.models.null import NullModel, fit_null_model, single_threaded_algebra

__all__ = ["BINARY", "QUANTITATIVE", "Family", "NullModel", "fit_null_model", "single_threaded_algebra"]
