"""Give chromosomes one standard name, however a file spells them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

HUMAN_AUTOSOMES = 22
PLINK_CODES = ("X", "Y", "XY", "MT")
"""PLINK gives these the four numbers after the last autosome."""
_SYNONYMS = {"X": "X", "Y": "Y", "M": "MT", "MT": "MT", "XY": "XY", "PAR1": "XY", "PAR2": "XY"}
_REFSEQ_NAMES = {
    f"NC_{number:06}": name for number, name in enumerate([*map(str, range(1, 23)), "X", "Y"], 1)
}
_REFSEQ_NAMES["NC_012920"] = "MT"


@lru_cache(maxsize=4096)
def plink_chromosome(name: str, autosomes: int | None = HUMAN_AUTOSOMES) -> str:
    """Return a chromosome's standard name, with XY for the pseudo-autosomal regions, as in PLINK."""
    name = _REFSEQ_NAMES.get(name.strip().partition(".")[0], name.strip())
    bare = name[3:] if name[:3].lower() == "chr" and len(name) > 3 else name
    if not bare.isdecimal():
        return _SYNONYMS.get(bare.upper().lstrip("0"), bare)
    if autosomes is not None and autosomes < int(bare) <= autosomes + len(PLINK_CODES):
        return PLINK_CODES[int(bare) - autosomes - 1]
    return str(int(bare))


def normalise_chromosome(name: str, autosomes: int | None = HUMAN_AUTOSOMES) -> str:
    """Return a chromosome's standard name: 1 for chr1, 01 or NC_000001.11, and X for chrX, 23 or PAR1.

    With `autosomes=None`, every number is an autosome's.
    """
    chromosome = plink_chromosome(name, autosomes)
    return "X" if chromosome == "XY" else chromosome


def autosome_count(names: Iterable[str]) -> int | None:
    """Return 22, or None if a file's chromosome names show that 23 to 26 are not PLINK's human codes."""
    chromosomes = {plink_chromosome(name, None) for name in set(names)}
    past_codes = str(HUMAN_AUTOSOMES + len(PLINK_CODES) + 1)
    return None if past_codes in chromosomes or {"23", "X"} <= chromosomes else HUMAN_AUTOSOMES


def shared_spelling(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """Map two files' chromosome names to standard ones. If either file is not human, 23 is X in neither."""
    first, second = set(ours), set(theirs)
    autosomes = autosome_count(first) and autosome_count(second)
    return {name: normalise_chromosome(name, autosomes) for name in first | second}
