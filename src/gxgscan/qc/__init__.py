"""Quality control of samples and variants, written once for every genotype format."""

from functools import partial

from gxgscan.qc.samples import match_samples, require_opened
from gxgscan.qc.variants import NoVariantsError, Variants, quality_control
from gxgscan.settings import QcSettings

clean_variants = partial(quality_control, annotate=True)

__all__ = [
    "NoVariantsError",
    "QcSettings",
    "Variants",
    "clean_variants",
    "match_samples",
    "quality_control",
    "require_opened",
]
