"""One name for each chromosome, however a file spells it."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

HUMAN_AUTOSOMES = 22
PLINK_CODES = ("X", "Y", "XY", "MT")
"""PLINK gives these the four numbers after the last autosome."""
_SYNONYMS = {"X": "X", "Y": "Y", "M": "MT", "MT": "MT", "XY": "XY", "PAR1": "XY", "PAR2": "XY"}


@lru_cache(maxsize=4096)
def plink_chromosome(name: str, autosomes: int | None = HUMAN_AUTOSOMES) -> str:
    """Like `normalise_chromosome`, but the pseudo-autosomal region keeps its own name, `XY`."""
    name = name.strip()
    bare = name[3:] if name[:3].lower() == "chr" and len(name) > 3 else name
    if not bare.isdecimal():
        return _SYNONYMS.get(bare.upper().lstrip("0"), bare)
    if autosomes is not None and autosomes < int(bare) <= autosomes + len(PLINK_CODES):
        return PLINK_CODES[int(bare) - autosomes - 1]
    return str(int(bare))


def normalise_chromosome(name: str, autosomes: int | None = HUMAN_AUTOSOMES) -> str:
    """`chr1`, `1` and `01` give `1`; `chrX`, `23` and `PAR1` give `X`; `chrM` gives `MT`.

    With `autosomes=None`, every number is an autosome's.
    """
    chromosome = plink_chromosome(name, autosomes)
    return "X" if chromosome == "XY" else chromosome


def autosome_count(names: Iterable[str]) -> int | None:
    """22, unless a file's chromosome names show that 23 to 26 cannot be PLINK's human codes."""
    chromosomes = {plink_chromosome(name, None) for name in set(names)}
    past_codes = str(HUMAN_AUTOSOMES + len(PLINK_CODES) + 1)
    return None if past_codes in chromosomes or {"23", "X"} <= chromosomes else HUMAN_AUTOSOMES
