"""Quality control of samples and variants, written once for every genotype format."""

from gxgscan.qc.samples import match_samples, require_opened
from gxgscan.qc.variants import NoVariantsError, Variants, quality_control
from gxgscan.settings import QcSettings

__all__ = [
    "NoVariantsError",
    "QcSettings",
    "Variants",
    "match_samples",
    "quality_control",
    "require_opened",
]
