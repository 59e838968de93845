"""What decoding keeps aside to estimate ancestry and kinship: common variants, rare ones' load, and sex."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from gxgscan.data import Codes, Floats, Integers


@dataclass(frozen=True, eq=False)
class Markers:
    """Arrays over samples follow `samples`, which may hold more than are analysed in the end."""

    samples: pd.Index[str]
    codes: Codes
    """Markers x samples: copies of one allele, or `MISSING`. The markers are common, and in file order."""
    chromosomes: Integers
    """A number for each marker's chromosome, or -1 if it is not known."""
    load: Floats | None = None
    """Each sample's number of rare alleles."""
    male: Floats | None = None
    """1 for a male, 0 for a female, and NaN if the sex is not known."""
    pedigree: pd.DataFrame | None = None
    """The genotype file's own table of samples, if it names parents."""
