"""Read what a VCF's header declares, and the fields of a record's INFO."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gxgscan.data import Floats
from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import Sites

_BETWEEN_VALUES = re.compile(r"[,&]|\\x3b")
_WORD_AND_SCORE = re.compile(r"(\w+)\(([-+.\deE]+)\)")
"""VEP writes SIFT and PolyPhen as deleterious(0.01)."""
_NO_VALUE = ("", ".", "NA")


class InfoField(NamedTuple):
    number: str
    description: str


def declared_fields(header: Iterable[str]) -> dict[str, InfoField]:
    """Return the INFO fields that a VCF's header declares, by name."""
    fields = {}
    for line in header:
        if line.startswith("##INFO=") and (name := re.search("[<,]ID=([^,>]+)", line)):
            number = re.search("[<,]Number=([^,>]+)", line)
            fields[name[1]] = InfoField(number[1] if number else ".", line.partition("Description=")[2])
    return fields


def declared_contigs(header: Iterable[str]) -> list[str]:
    """Return the chromosomes that a VCF's header declares."""
    return [found[1] for line in header if (found := re.match("##contig=<ID=([^,>]+)", line))]


def info_text(info: str, name: str) -> str:
    """Return a field's value, or "" if the record lacks it."""
    return f";{info}".partition(f";{name}=")[2].partition(";")[0]


def allele_infos(info: str, field: str, allele: int, n_alts: int) -> list[str]:
    """Return the part of INFO that holds this allele's `field`. ANNOVAR repeats its fields for each ALT.

    If the record was split after annotation, any of those parts could be this allele's, so all are returned.
    """
    parts = [part for part in info.split("ALLELE_END") if f";{field}=" in part.partition("ANNOVAR_DATE=")[2]]
    if not parts:
        return [info]
    return parts if len(parts) > n_alts else parts[allele - 1 : allele] or [""]


def info_values(sites: Sites, name: str, number: str) -> list[str]:
    """Return a field's text for each site's own allele. It is "" where absent, and 1 or 0 for a flag."""
    if number == "0":
        return ["01"[f";{name};" in f";{info};"] for info in sites["info"]]
    values = []
    for info, allele, n_alts in sites[["info", "allele", "n_alts"]].tolist():
        texts = {info_text(each, name) for each in allele_infos(info, name, allele, n_alts)}
        cells = (texts.pop() if len(texts) == 1 else "").split(",")
        if number in ("A", "R") and len(cells) > n_alts + (number == "R"):
            cells = []  # The record was split, and still has the values of all its former alleles.
        elif number == "R":
            cells = cells[allele : allele + 1]
        elif number == "A" or len(cells) == n_alts:
            cells = cells[allele - 1 : allele]
        values.append(",".join(cells))
    return values


def listed_values(text: str) -> list[str]:
    """Split a field's text into its values, without those that are missing."""
    cells = [cell for cell in _BETWEEN_VALUES.split(text) if cell not in _NO_VALUE]
    scored = map(_WORD_AND_SCORE.fullmatch, cells)
    return [
        each for cell, both in zip(cells, scored, strict=True) for each in (both.groups() if both else [cell])
    ]


def as_numbers(texts: pd.Series[str], name: str) -> Floats:
    """Return the number in each text of the field `name`: the largest of several, or NaN for none."""
    places, distinct = pd.factorize(texts.fillna(""))
    numbers = np.full(len(distinct), np.nan)
    for at, text in enumerate(distinct):
        try:
            numbers[at] = max(map(float, listed_values(_WORD_AND_SCORE.sub(r"\2", text))), default=np.nan)
        except ValueError:
            raise InputError(
                f"The field {name} holds {text[:40]!r}, which is not a number. Name a numeric field."
            ) from None
    return numbers[places]
