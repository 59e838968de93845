"""Write a simulated study as the files that geneticists have."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from gxgscan.data import Codes, SparseCodes, Trait, dense_rows, row_chunks
from gxgscan.models import BINARY

TRAIT_FILE = "traits.tsv"
TRUTH_FILE = "truth.json"

# Indexed by the minor-allele count, so a missing call's -1 takes the last entry.
_BED_BITS = np.array([0b11, 0b10, 0b00, 0b01], dtype=np.uint8)
_VCF_CALLS = np.array([b"\t0/0", b"\t0/1", b"\t1/1", b"\t./."])
_BGZF_BLOCK = 0xFF00
_VCF_HEADER = """##fileformat=VCFv4.2
##source=gxgscan simulate
##INFO=<ID=ANN,Number=.,Type=String,Description="Functional annotations: 'Allele | Annotation | \
Annotation_Impact | Gene_Name | Gene_ID'">
##INFO=<ID=CONS,Number=1,Type=Float,Description="Conservation score, from 0 to 1">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
"""


def write_traits(
    path: Path, trait: Trait, exposure: pd.Series[float] | None = None, *, with_fid: bool = False
) -> None:
    """Write the trait, its covariates and any exposure, which is indexed by sample ID."""
    ids = dict.fromkeys(["FID", "IID"] if with_fid else ["IID"], trait.samples)
    values = trait.values.astype(int) if trait.family == BINARY else trait.values
    table = pd.concat([pd.DataFrame(ids | {trait.name: values}), trait.covariates], axis=1)
    # This is an input file, so sample IDs are written exactly as the genotype file has them.
    (table if exposure is None else table.join(exposure, on="IID")).to_csv(path, sep="\t", index=False)


def write_bed(path: Path, variants: pd.DataFrame, codes: Codes | SparseCodes, trait: Trait) -> None:
    """Write a PLINK 1 file set from `codes`, variants x samples, with the trait in the .fam."""
    with path.open("wb") as file:
        file.write(b"\x6c\x1b\x01")
        for rows in row_chunks(codes.shape[0], codes.shape[1], 1 << 22):
            bits = np.pad(_BED_BITS[dense_rows(codes, rows)], [(0, 0), (0, -codes.shape[1] % 4)])
            file.write(
                (bits[:, ::4] | bits[:, 1::4] << 2 | bits[:, 2::4] << 4 | bits[:, 3::4] << 6).tobytes()
            )
    bim = variants.assign(morgans=0)[["chrom", "variant", "morgans", "pos", "alt", "ref"]]
    bim.to_csv(path.with_suffix(".bim"), sep="\t", header=False, index=False)
    values = trait.values.astype(int) + 1 if trait.family == BINARY else trait.values
    fam = pd.DataFrame(
        {"FID": trait.samples, "IID": trait.samples, "PAT": 0, "MAT": 0, "SEX": 0, "y": values}
    )
    fam.to_csv(path.with_suffix(".fam"), sep="\t", header=False, index=False)


def write_vcf(path: Path, variants: pd.DataFrame, counts: SparseCodes, samples: pd.Index[str]) -> None:
    """Write a bgzipped VCF with genes in `ANN` and conservation in `CONS`."""
    with path.open("wb") as file:
        file.writelines(_bgzf_blocks(_vcf_lines(variants, counts, samples)))


def _vcf_lines(variants: pd.DataFrame, counts: SparseCodes, samples: pd.Index[str]) -> Iterator[bytes]:
    contigs = "".join(f"##contig=<ID={name}>\n" for name in variants["chrom"].unique())
    columns = "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples])
    yield f"{_VCF_HEADER}{contigs}{columns}\n".encode()
    no_carriers, entries = np.repeat(_VCF_CALLS[:1], len(samples)), _VCF_CALLS[counts.data]
    fields = ["chrom", "pos", "variant", "ref", "alt", "consequence", "impact", "feature", "conservation"]
    sites = zip(*(variants[name].tolist() for name in fields), strict=True)
    for site, first, end in zip(sites, counts.indptr[:-1], counts.indptr[1:], strict=True):
        chrom, pos, name, ref, alt, consequence, impact, gene, conservation = site
        calls = no_carriers.copy()
        calls[counts.indices[first:end]] = entries[first:end]
        info = f"ANN={alt}|{consequence}|{impact}|{gene}|{gene};CONS={conservation}"
        yield f"{chrom}\t{pos}\t{name}\t{ref}\t{alt}\t.\tPASS\t{info}\tGT".encode() + calls.tobytes() + b"\n"


def _bgzf_blocks(lines: Iterable[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for line in lines:
        pending += line
        while len(pending) > _BGZF_BLOCK:
            yield _bgzf_block(pending[:_BGZF_BLOCK])
            del pending[:_BGZF_BLOCK]
    yield _bgzf_block(pending)
    yield _bgzf_block(bytearray())  # An empty block marks the end of the file.


def _bgzf_block(text: bytearray) -> bytes:
    packed = zlib.compress(text, level=3, wbits=-15)
    header = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(packed) + 25)
    return header + packed + struct.pack("<II", zlib.crc32(text), len(text))
