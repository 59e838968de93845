"""Recognise genotype files by their content or name, and open them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from gxgscan.errors import InputError
from gxgscan.execution import available_threads, thread_count
from gxgscan.io.builds import build_of_text_file, check_build
from gxgscan.io.genotypes import selection
from gxgscan.io.genotypes.annotations import gene_table
from gxgscan.io.genotypes.calls import new_sites
from gxgscan.io.genotypes.cross import is_cross
from gxgscan.io.genotypes.files import Genotypes
from gxgscan.io.genotypes.hapmap import is_hapmap
from gxgscan.io.genotypes.info import info_values
from gxgscan.io.genotypes.lists import Listing, NamesOrFiles, read_listings
from gxgscan.io.genotypes.maps import place_markers
from gxgscan.io.genotypes.sample_lists import choose_samples
from gxgscan.io.genotypes.selection import Chromosomes, NameList, RegionList, VariantSelection
from gxgscan.io.genotypes.source import FileOptions, Request, Source
from gxgscan.io.genotypes.species import Species
from gxgscan.io.genotypes.streams import open_bytes
from gxgscan.io.genotypes.vcf import Vcf
from gxgscan.io.tables import examples
from gxgscan.io.text import damaged, file_and_sheet

STORE_MANIFEST = "gxgscan.json"
_ZIP_NAME_OFFSET = 30
_MAIN_SUFFIXES = {
    ".bim": (".bed", ".pgen"),
    ".fam": (".bed", ".pgen"),
    ".pvar": (".pgen", ".bed"),
    ".psam": (".pgen", ".bed"),
    ".map": (".ped",),
    ".sample": (".bgen",),
}
_READERS = {
    "vcf": "vcf.Vcf",
    "bcf": "bcf.Bcf",
    "bed": "plink.Pgen",
    "pgen": "plink.Pgen",
    "ped": "plink.Ped",
    "bgen": "bgen.Bgen",
    "gxg": "store.Store",
    "cross": "cross.Cross",
    "hapmap": "hapmap.HapMap",
    "table": "table.TableSource",
}
"""Each format's module and class. They load on first use, as some need a library that is slow to import."""


def read_genotypes(
    paths: str | Path | Sequence[str | Path],
    *,
    keep: NamesOrFiles | None = None,
    remove: NamesOrFiles | None = None,
    extract: NamesOrFiles | None = None,
    exclude: NamesOrFiles | None = None,
    chr: Chromosomes | None = None,
    not_chr: Chromosomes | None = None,
    regions: NamesOrFiles | None = None,
    snps_only: bool = False,
    update_sex: NamesOrFiles | None = None,
    chr_set: int | None = None,
    hard_call_threshold: float = FileOptions.hard_call_threshold,
    min_gq: int | None = None,
    min_dp: int | None = None,
    bgen_ref: Literal["first", "last"] | None = None,
    sample: str | Path | None = None,
    map: str | Path | None = None,
    not_genotypes: Iterable[str] = (),
    threads: int | None = None,
) -> Genotypes:
    """Open genotype files. Their calls are decoded later, in blocks, by whatever uses them.

    Several lists for one option add up. A list that matches nothing is an error, except `not_chr`.

    Parameters
    ----------
    paths
        VCF, BCF, PLINK bed, pgen or ped (the prefix or any member), BGEN, HapMap, an R/qtl cross, a
        table with one row per sample, or variants saved by gxgscan.
        Several files hold different variants of the same samples.
    keep, remove
        Samples: a file with an ID, or FID and IID, on each line; a list of such files; or a list of IDs.
    extract, exclude
        Variants, by ID or as ``chrom:pos:ref:alt``: a file, a list of files, or a list of names.
    chr, not_chr
        Chromosomes, such as ``"1-22,X"`` or ``[1, 2, "X"]``.
    regions
        Regions such as ``"1:10000-20000"``, or files of them, which may be BED.
    snps_only
        Leave out variants with an allele longer than one base.
    update_sex
        One or more files of sample IDs and sexes, for chrX. They override a .fam's.
    chr_set
        The number of autosomes, for a species in which chromosome 23 is not X.
    hard_call_threshold
        A dosage further than this from a whole number is a missing call. The default keeps every call.
    min_gq, min_dp
        In a VCF or BCF, a call with a lower `GQ` or `DP` is missing.
    bgen_ref
        Which allele of a BGEN file is REF. By default, the one that is usually the commoner.
    sample
        The Oxford sample file of BGEN input. By default, the .sample file beside each.
    map
        Chromosomes and positions, in bases or centimorgans, for the markers of a table or a cross.
    not_genotypes
        Columns of a genotype table that hold traits or covariates.
    threads
        By default, every CPU that this process may use.

    Returns
    -------
    Genotypes
        The selected samples and the means to stream their calls, for `collapse` or `snp_features`.
    """
    given = {name: list(each) if isinstance(each, Iterator) else each for name, each in locals().items()}
    threads = thread_count(threads)
    options = FileOptions(
        chr_set=chr_set,
        hard_call_threshold=hard_call_threshold,
        min_gq=min_gq,
        min_dp=min_dp,
        bgen_ref=bgen_ref,
        sample=Path(sample) if sample else None,
        not_genotypes=tuple(given["not_genotypes"]),
    )
    sources = _open_all(given["paths"], options)
    if map:
        place_markers(sources, Path(map))
    notes = [note for source in sources for note in source.notes] + _unused_options(sources, options)
    lists = {name: read_listings(given[name], name) for name in ("keep", "remove", "update_sex")}
    unselected, sexes, list_notes = choose_samples(sources, lists)
    samples = pd.Index([name for name in sources[0].samples if name not in unselected], dtype=str)
    if samples.empty:
        raise InputError(f"`keep` and `remove` leave no sample of {sources[0].paths[0]}.")

    species = Species(sources, chr_set, sexes, threads)
    variant_lists: list[NameList | RegionList] = [*selection.region_lists(given["regions"], species.name)]
    for name in ("chr", "not_chr"):
        variant_lists += selection.chromosome_lists(given[name], name, species.name)
    for name in ("extract", "exclude"):
        variant_lists += selection.variant_lists(given[name], name, species.name)
    chosen = VariantSelection(variant_lists, snps_only)
    if places := chosen.places(species.name):
        indexed = [source for source in sources if source.can_seek(places)]
        chosen = VariantSelection(variant_lists, snps_only, is_partial=bool(indexed))
        notes += _index_notes(sources, indexed, by_id=places.has_plain_ids)
    listings = [*chain(*lists.values()), *(each.listing for each in variant_lists)]
    inputs = [*chain(*(source.paths for source in sources)), *(each.path for each in listings if each.path)]
    genotypes = Genotypes(
        sources,
        samples,
        unselected,
        chosen,
        species,
        sexes,
        inputs=[file_and_sheet(path)[0] for path in inputs],
        opening_notes=notes + list_notes,
        settings=_settings(given, listings),
        threads=threads,
    )
    for path in (each.path for each in listings if each.option == "regions" and each.path):
        check_build(path, build_of_text_file(path), genotypes.build)
    return genotypes


def open_annotations(path: str | Path) -> Vcf:
    """Open an annotated VCF or BCF, which need not hold genotypes."""
    source = open_source(main_file(Path(path)), FileOptions())
    if not isinstance(source, Vcf) or not source.annotated:
        raise InputError(
            f"{path} declares no ANN, CSQ, BCSQ, EFF or ANNOVAR field in a VCF header. "
            "Annotate it with SnpEff, VEP, bcftools csq or ANNOVAR."
        )
    return source


def read_annotations(
    path: str | Path, info_fields: Sequence[str] = (), transcript_fields: Sequence[str] = ()
) -> pd.DataFrame:
    """Return the genes of each ALT allele in a file that `open_annotations` opens.

    The columns are `chrom`, `pos`, `ref`, `alt`, those of `gene_table`, and INFO/x for each x of
    `info_fields`. There is one row per allele, gene and distinct `values` of the `transcript_fields`.
    """
    source = open_annotations(path)
    # Unless the header gives the species, chromosome numbers are interpreted when they meet the genotypes.
    rename = Species([source], None, {}, 1).rename if source.autosomes else VariantSelection()
    request = Request(rename, True, bool(info_fields), available_threads(), transcript_fields)
    sites = np.concatenate([new_sites([], [], [], ([], [])), *source.site_blocks(request)])
    genes = gene_table(sites, np.ones(len(sites), dtype=bool))
    sites = sites[genes.pop("row")]
    table = pd.concat([pd.DataFrame(sites[["chrom", "pos", "ref", "alt"]]), genes], axis=1)
    for name in info_fields:
        table[f"INFO/{name}"] = info_values(sites, name, source.info_numbers.get(name, "."))
    table.attrs["build"] = source.build
    return table.drop_duplicates(ignore_index=True)


def main_file(path: Path) -> Path:
    """Return the file with the genotypes, given any file of its set, its index or the set's prefix."""
    if path.suffix in (".tbi", ".csi", ".bgi") or path.name.endswith((".pvar.zst", ".bim.zst")):
        return main_file(path.with_suffix(""))
    if path.suffix in _MAIN_SUFFIXES:
        choices = [path.with_suffix(suffix) for suffix in _MAIN_SUFFIXES[path.suffix]]
    else:
        choices = [path, *(Path(f"{path}{suffix}") for suffix in (".pgen", ".bed", ".ped", ".bgen"))]
    if found := next((choice for choice in choices if file_and_sheet(choice)[0].is_file()), None):
        return found
    if choices[0].exists():
        raise InputError(f"{path} is a folder or a pipe. Name the genotype files themselves.")
    raise InputError(f"The genotype file {choices[0]} does not exist. Check its name and folder.")


def format_of(path: Path) -> str:
    """Name a file's format: one that `format_by_start` names, or else hapmap, cross or table."""
    if (kind := format_by_start(path)) == "table":
        with suppress(InputError):  # The reader of tables says what is wrong.
            return "hapmap" if is_hapmap(path) else "cross" if is_cross(path) else kind
    return kind


def format_by_start(path: Path) -> str:
    """Name a format by the file's first bytes or its suffix: vcf, bcf, bed, pgen, ped, bgen, gxg or table."""
    with open_bytes(file_and_sheet(path)[0]) as stream:
        start = stream.read(64)
    if not start:
        raise damaged(path, "it is empty")
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"##fileformat=VCF", b"#CHROM\tPOS")):
        return "vcf"
    if start.startswith(b"BCF\x02"):
        return "bcf"
    if starts_as_store(start):
        return "gxg"
    if start.startswith(b"bgen", 16):
        return "bgen"
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".bgz")).suffix[1:]
    if suffix == "bcf":
        raise damaged(path, "it does not start as BCF does")
    return suffix if suffix in _READERS else "table"


def starts_as_store(start: bytes) -> bool:
    """Return whether a file's first bytes are those of a zip archive whose first member is our manifest."""
    return start.startswith(STORE_MANIFEST.encode(), _ZIP_NAME_OFFSET)


def open_source(path: Path, options: FileOptions) -> Source:
    """Open one file with the reader of its format."""
    try:
        module, _, name = _READERS[format_of(path)].rpartition(".")
        source: Source = getattr(import_module(f"gxgscan.io.genotypes.{module}"), name)(path, options)
    except PermissionError as error:
        raise InputError(
            f"{error.filename} cannot be read: {error.strerror}. Check its permissions."
        ) from error
    source.paths[0] = file_and_sheet(path)[0]
    return source


def _open_all(paths: str | Path | Sequence[str | Path], options: FileOptions) -> list[Source]:
    files = [main_file(Path(path)) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    if not files:
        raise InputError("No genotype file was given.")
    # A pattern such as cohort.* names one file set several times.
    sources = [open_source(path, options) for path in {path.resolve(): path for path in files}.values()]
    for source in sources:
        if not source.samples:
            raise InputError(
                f"{source.paths[0]} holds no samples, so it has no genotypes. "
                "Give the file with the genotypes; a sites-only VCF can go to `genes`."
            )
        if repeated := [name for name, times in Counter(source.samples).items() if times > 1]:
            raise InputError(
                f"{source.paths[-1]} has the same ID for several samples: {examples(repeated)}. "
                "Samples are matched by ID (IID in PLINK's files), so give each its own."
            )
        for name, least in options.call_limits.items():
            if source.call_limits.get(name) != least:
                raise InputError(
                    f"{source.paths[0]} holds no {name} for its calls, so `min_{name.lower()}` cannot be "
                    "applied. Give a VCF or BCF that has it, or leave the option out."
                )
    return sources


def _unused_options(sources: list[Source], options: FileOptions) -> list[str]:
    """Name the options that were given but that no file has a use for."""
    formats = {format_by_start(source.paths[0]) for source in sources}
    for_bgen = [("--sample", options.sample), ("--bgen-ref", options.bgen_ref)]
    notes = [
        f"{name} had no effect, as no file is BGEN." for name, on in for_bgen if on and "bgen" not in formats
    ]
    for_decoding = [
        ("--chr-set", options.chr_set),
        ("--hard-call-threshold", options.hard_call_threshold != FileOptions.hard_call_threshold),
    ]
    return notes + [
        f"{name} had no effect on decoded variants, which stay as they were saved."
        for name, on in for_decoding
        if on and "gxg" in formats
    ]


def _index_notes(sources: list[Source], indexed: list[Source], *, by_id: bool) -> list[str]:
    notes = []
    if indexed:
        notes.append(
            f"An index was used for {examples(each.paths[0].name for each in indexed)}. The variants that it "
            "passed over are neither counted nor listed."
        )
    if unused := [each.index_path.name for each in sources if each.index_path and each not in indexed]:
        cause = "it does not fit its file or cannot find these variants"
        if by_id and all(name.endswith((".tbi", ".csi")) for name in unused):
            cause = "it can find a variant only as chrom:pos:ref:alt, and not by its ID"
        notes.append(f"{examples(unused)} was not used, as {cause}. The whole file was read.")
    return notes


def _settings(given: dict[str, Any], listings: list[Listing]) -> dict[str, Any]:
    """Return the options that were given, for `run.json`. That file holds no sample ID, so lists stay out."""
    settings: dict[str, Any] = {}
    for name, value in given.items():
        if name in ("paths", "threads", "not_genotypes") or value is None or value is False:
            continue
        if isinstance(value, str | Path | int | float):
            settings[name] = str(value) if isinstance(value, Path) else value
        elif name in ("chr", "not_chr", "regions"):
            settings[name] = [str(each) for each in value]
        else:
            settings[name] = [str(each.path or "a list") for each in listings if each.option == name]
    return settings
