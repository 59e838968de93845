"""Find genes and SNPs that act together on a trait, corrected for the whole search."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gxgscan import plot as plot, power as power, simulate as simulate
    from gxgscan.api import scan as scan, scan_traits as scan_traits
    from gxgscan.data import Features as Features, Trait as Trait
    from gxgscan.errors import (
        GxgscanError as GxgscanError,
        InputError as InputError,
        LimitError as LimitError,
        OutputError as OutputError,
    )
    from gxgscan.features import collapse as collapse, join_features as join_features
    from gxgscan.features.snps import snp_features as snp_features
    from gxgscan.io.genotypes import read_genotypes as read_genotypes
    from gxgscan.io.genotypes.store import save_variants as save_variants
    from gxgscan.io.traits import read_column as read_column, read_trait as read_trait
    from gxgscan.meta_analysis import meta as meta
    from gxgscan.replication import replicate as replicate
    from gxgscan.report import write_report as write_report
    from gxgscan.result import Result as Result, load as load
    from gxgscan.result.traits import TraitResults as TraitResults
    from gxgscan.search import Estimate as Estimate
    from gxgscan.settests import set_tests as set_tests
    from gxgscan.settings import QcSettings as QcSettings

__version__ = "0.2.0"

# Each name loads on first use, so that `import gxgscan` and `gxgscan --help` start at once.
_HOMES = {
    "features": ["collapse", "join_features"],
    "features.snps": ["snp_features"],
    "data": ["Features", "Trait"],
    "errors": ["GxgscanError", "InputError", "LimitError", "OutputError"],
    "io.genotypes": ["read_genotypes"],
    "io.genotypes.store": ["save_variants"],
    "io.traits": ["read_column", "read_trait"],
    "meta_analysis": ["meta"],
    "replication": ["replicate"],
    "api": ["scan", "scan_traits"],
    "search": ["Estimate"],
    "settings": ["QcSettings"],
    "report": ["write_report"],
    "result": ["Result", "load"],
    "result.traits": ["TraitResults"],
    "settests": ["set_tests"],
}
__all__ = sorted(["plot", "power", "simulate", *(name for names in _HOMES.values() for name in names)])


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"gxgscan.{home}"), name)
    if name in [*__all__, "estimators"]:  # That one needs scikit-learn, so `import *` leaves it out.
        return import_module(f"gxgscan.{name}")
    raise AttributeError(f"module 'gxgscan' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
