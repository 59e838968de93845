"""Find genes and SNPs that act together on a trait, corrected for the whole search."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gxgscan import plot, power, simulate
    from gxgscan.api import scan
    from gxgscan.data import Features, Trait
    from gxgscan.errors import GxgscanError, InputError, LimitError, OutputError
    from gxgscan.features import collapse, join_features
    from gxgscan.features.snps import snp_features
    from gxgscan.io.genotypes import read_genotypes
    from gxgscan.io.genotypes.store import save_variants
    from gxgscan.io.traits import read_column, read_trait
    from gxgscan.replication import replicate
    from gxgscan.report import write_report
    from gxgscan.result import Result, load
    from gxgscan.search import Estimate
    from gxgscan.settests import set_tests
    from gxgscan.settings import QcSettings

__version__ = "0.1.0"

__all__ = [
    "Estimate",
    "Features",
    "GxgscanError",
    "InputError",
    "LimitError",
    "OutputError",
    "QcSettings",
    "Result",
    "Trait",
    "collapse",
    "join_features",
    "load",
    "plot",
    "power",
    "read_column",
    "read_genotypes",
    "read_trait",
    "replicate",
    "save_variants",
    "scan",
    "set_tests",
    "simulate",
    "snp_features",
    "write_report",
]

# Each name loads on first use, so that `import gxgscan` and `gxgscan --help` start at once.
_HOMES = {
    "features": ["collapse", "join_features"],
    "features.snps": ["snp_features"],
    "data": ["Features", "Trait"],
    "errors": ["GxgscanError", "InputError", "LimitError", "OutputError"],
    "io.genotypes": ["read_genotypes"],
    "io.genotypes.store": ["save_variants"],
    "io.traits": ["read_column", "read_trait"],
    "replication": ["replicate"],
    "api": ["scan"],
    "search": ["Estimate"],
    "settings": ["QcSettings"],
    "report": ["write_report"],
    "result": ["Result", "load"],
    "settests": ["set_tests"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"gxgscan.{home}"), name)
    if name in __all__:
        return import_module(f"gxgscan.{name}")
    raise AttributeError(f"module 'gxgscan' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
