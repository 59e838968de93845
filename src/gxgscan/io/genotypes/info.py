"""The header's INFO declarations, and one allele's share of a record's INFO text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import Sites


class InfoField(NamedTuple):
    number: str
    description: str


def declared_fields(header: Iterable[str]) -> dict[str, InfoField]:
    fields = {}
    for line in header:
        if line.startswith("##INFO=") and (name := re.search("[<,]ID=([^,>]+)", line)):
            number = re.search("[<,]Number=([^,>]+)", line)
            fields[name[1]] = InfoField(number[1] if number else ".", line.partition("Description=")[2])
    return fields


def declared_contigs(header: Iterable[str]) -> list[str]:
    return [found[1] for line in header if (found := re.match("##contig=<ID=([^,>]+)", line))]


def info_text(info: str, name: str) -> str:
    """A field's value, or "" if the record lacks it."""
    return f";{info}".partition(f";{name}=")[2].partition(";")[0]


def allele_info(info: str, allele: int) -> str:
    """ANNOVAR repeats its fields for each ALT allele; keep the record's own and this allele's."""
    if "ALLELE_END" not in info:
        return info
    own, _, added = info.partition("ANNOVAR_DATE=")
    blocks = added.split("ALLELE_END")
    return f"{own};{blocks[allele - 1] if allele <= len(blocks) else ''}"


def info_values(sites: Sites, name: str, number: str) -> list[float]:
    """A numeric field for each site: its allele's value, the largest of a free list, or NaN."""
    values = []
    for row, (info, allele, n_alts) in enumerate(sites[["info", "allele", "n_alts"]].tolist()):
        cells = re.split(r"[,&]|\\x3b", info_text(allele_info(info, allele), name))
        if number == "R":
            cells = cells[allele : allele + 1]
        elif number == "A" or len(cells) == n_alts:
            cells = cells[allele - 1 : allele]
        try:
            values.append(
                max((float(cell) for cell in cells if cell not in ("", ".", "NA")), default=math.nan)
            )
        except ValueError:
            raise InputError(
                f"The INFO field {name} holds {','.join(cells)!r} at {sites['chrom'][row]}:"
                f"{sites['pos'][row]}, which is not a number. Name a numeric field."
            ) from None
    return values
