"""Quality control of samples and variants, written once for every genotype format."""

from gxgscan.qc.clean import clean_variants
from gxgscan.qc.settings import QcSettings

__all__ = ["QcSettings", "clean_variants"]
