"""Find the genome build that a file states, and refuse files whose builds differ."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from itertools import takewhile
from pathlib import Path
from zipfile import is_zipfile

from gxgscan.errors import InputError
from gxgscan.io.chromosomes import normalise_chromosome
from gxgscan.io.text import file_and_sheet, text_lines
from gxgscan.settings import FilePath

_BUILDS = {
    "NCBI36": (247_249_719, "ncbi36|hg18|b36"),
    "GRCh37": (249_250_621, "grch37|hg19|b37|hs37d5|g1k_v37|assembly19"),
    "GRCh38": (248_956_422, "grch38|hg38|b38|hs38|assembly38"),
    "T2T-CHM13": (248_387_328, "chm13"),
    "GRCm38": (195_471_971, "grcm38|mm10"),
    "GRCm39": (195_154_279, "grcm39|mm39"),
}
"""Each build's length of chromosome 1, and the words for it."""
_GRCH38_VERSIONS = "11 12 12 12 10 12 14 11 12 11 10 12 11 9 10 10 11 10 10 11 9 11 11 10"
_REFSEQ_BUILDS = {
    f"NC_{number:06}.{int(version) - older}": build
    for number, version in enumerate(_GRCH38_VERSIONS.split(), 1)
    for older, build in enumerate(["GRCh38", "GRCh37"])
}
"""RefSeq's names of human chromosomes end in a version, which rose by one from GRCh37 to GRCh38."""


def stated_build(header: Iterable[str]) -> str | None:
    """Return the build that a VCF's ## lines state, or None.

    The contigs decide before the ##reference line, which a liftover may leave as it was.
    """
    lines = [line for line in header if line.startswith(("##contig=", "##reference=", "##assembly="))]
    contigs = [dict(re.findall(r"(\w+)=([^,<>]+)", line)) for line in lines if line.startswith("##contig")]
    lengths = {
        each.get("ID", ""): int(each["length"]) for each in contigs if each.get("length", "").isdecimal()
    }
    return (
        build_of_lengths(lengths)
        or build_of_names(each.get("ID", "") for each in contigs)
        or _build_in(" ".join(each.get("assembly", "") for each in contigs))
        or _build_in(" ".join(line for line in lines if not line.startswith("##contig")))
    )


def build_of_lengths(lengths: Mapping[str, int]) -> str | None:
    """Return the build whose chromosome 1 has the length that is given for it, or None."""
    first = {length for name, length in lengths.items() if normalise_chromosome(name) == "1"}
    return next((build for build, (length, _) in _BUILDS.items() if length in first), None)


def build_of_names(chromosomes: Iterable[str]) -> str | None:
    """Return the build of chromosome names such as NC_000001.11, or None."""
    return next((_REFSEQ_BUILDS[name] for name in chromosomes if name in _REFSEQ_BUILDS), None)


def build_of_text_file(path: FilePath) -> str | None:
    """Return the build that the comments at a file's top name, or else the file's own name, or None."""
    path = file_and_sheet(path)[0]
    lines = () if is_zipfile(path) else (line for _, line in text_lines(path))
    top = takewhile(lambda line: line.startswith(("#", "track", "browser")), lines)
    return _build_in(" ".join(top)) or _build_in(Path(path).name)


def _build_in(text: str) -> str | None:
    """Return the build that a text names. One that names two, as after a liftover, states neither."""
    named = [
        build
        for build, (_, words) in _BUILDS.items()
        if re.search(rf"(?:(?<![a-z0-9])|(?<=to))({words})(?!\d)", text.lower())
    ]
    return named[0] if len(named) == 1 else None


def check_build(path: FilePath, build: str | None, genotypes_build: str | None) -> None:
    """Refuse a file of positions if it and the genotypes each state a build, and the two differ."""
    if build and genotypes_build and build != genotypes_build:
        raise InputError(
            f"{path} is on the genome build {build}, by its header, its chromosomes or its name, but the "
            f"genotypes are on {genotypes_build}. Give a file for {genotypes_build}; if this one is, "
            "correct its header or name."
        )
