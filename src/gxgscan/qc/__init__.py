"""Quality control of samples and variants, written once for every genotype format."""

from gxgscan.qc.variants import clean_variants
from gxgscan.settings import QcSettings

__all__ = ["QcSettings", "clean_variants"]
