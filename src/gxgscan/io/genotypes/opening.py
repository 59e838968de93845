"""Recognise genotype files by their content or name, and open them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from gxgscan.errors import InputError
from gxgscan.execution import available_threads, thread_count
from gxgscan.io.genotypes import selection
from gxgscan.io.genotypes.annotations import gene_table
from gxgscan.io.genotypes.calls import new_sites
from gxgscan.io.genotypes.files import Genotypes
from gxgscan.io.genotypes.selection import Names, VariantSelection
from gxgscan.io.genotypes.source import FileOptions, Request, Source, damaged, open_bytes
from gxgscan.io.genotypes.vcf import Vcf
from gxgscan.io.tables import examples
from gxgscan.settings import GenotypeSettings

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
    "table": "table.TableSource",
}
"""Each format's module and class. They load on first use, as some need a library that is slow to import."""


def read_genotypes(
    paths: str | Path | Sequence[str | Path],
    *,
    keep: Names | None = None,
    remove: Names | None = None,
    extract: Names | None = None,
    exclude: Names | None = None,
    chr: str | int | Iterable[str | int] | None = None,
    not_chr: str | int | Iterable[str | int] | None = None,
    regions: Names | None = None,
    snps_only: bool = False,
    update_sex: str | Path | None = None,
    chr_set: int | None = None,
    hard_call_threshold: float = GenotypeSettings.hard_call_threshold,
    bgen_ref: Literal["first", "last"] | None = None,
    sample: str | Path | None = None,
    not_genotypes: Iterable[str] = (),
    threads: int | None = None,
) -> Genotypes:
    """Open genotype files. Their calls are decoded later, in blocks, by whatever uses them.

    Parameters
    ----------
    paths
        VCF, BCF, PLINK bed, pgen or ped (the prefix or any member), BGEN, a table with one row per
        sample, or variants saved by gxgscan. Several files hold different variants of the same samples.
    keep, remove
        Samples: a file with an ID, or FID and IID, on each line; or a list of IDs.
    extract, exclude
        Variants, by ID or as ``chrom:pos:ref:alt``: a file or a list.
    chr, not_chr
        Chromosomes, such as ``"1-22,X"``.
    regions
        Regions such as ``"1:10000-20000"``, or a file of them, which may be BED.
    snps_only
        Leave out variants with an allele longer than one base.
    update_sex
        A file of sample IDs and sexes, for chrX. It overrides a .fam's.
    chr_set
        The number of autosomes, for a species in which chromosome 23 is not X.
    hard_call_threshold
        A dosage further than this from a whole number is a missing call.
    bgen_ref
        Which allele of a BGEN file is REF. By default, the one that is usually the commoner.
    sample
        The Oxford sample file of BGEN input. By default, the .sample file beside each.
    not_genotypes
        Columns of a genotype table that hold traits or covariates.
    threads
        By default, every CPU that this process may use.

    Returns
    -------
    Genotypes
        The selected samples and the means to stream their calls, for `collapse` or `snp_features`.
    """
    given = dict(locals())
    threads = thread_count(threads)
    options = FileOptions(
        chr_set=chr_set,
        hard_call_threshold=hard_call_threshold,
        bgen_ref=bgen_ref,
        sample=Path(sample) if sample else None,
        not_genotypes=tuple(not_genotypes),
    )
    sources = _open_all(paths, options)
    everyone = pd.Index([name for source in sources for name in source.samples], dtype=str).unique()
    unselected: dict[str, str] = {}
    if remove is not None:
        unselected |= dict.fromkeys(
            everyone[selection.listed_samples(remove, everyone, "--remove")], "in --remove"
        )
    if keep is not None:
        unselected |= dict.fromkeys(
            everyone[~selection.listed_samples(keep, everyone, "--keep")], "not in --keep"
        )
    samples = pd.Index([name for name in sources[0].samples if name not in unselected], dtype=str)
    if samples.empty:
        raise InputError(f"`keep` and `remove` leave no sample of {sources[0].paths[0]}.")
    variants = VariantSelection(
        extract=None if extract is None else selection.variant_names(extract),
        exclude=selection.variant_names(() if exclude is None else exclude),
        chromosomes=None if chr is None else selection.chromosome_set(chr, chr_set),
        not_chromosomes=selection.chromosome_set(() if not_chr is None else not_chr, chr_set),
        regions=None if regions is None else selection.region_index(regions, chr_set),
        snps_only=snps_only,
    )
    sexes = {} if update_sex is None else selection.listed_sexes(update_sex, everyone)
    return Genotypes(sources, samples, unselected, variants, sexes, _settings(given), threads)


def read_annotations(path: str | Path) -> pd.DataFrame:
    """The genes of each ALT allele in an annotated VCF or BCF, which need not hold genotypes.

    The columns are `chrom`, `pos`, `ref`, `alt`, `gene`, `consequence`, `impact`, `symbol` and `gene_id`,
    with one row per allele and gene.
    """
    source = open_source(main_file(Path(path)), FileOptions())
    if not isinstance(source, Vcf) or not source.annotated:
        raise InputError(
            f"{path} declares no ANN, CSQ, BCSQ, EFF or ANNOVAR field in a VCF header. "
            "Annotate it with SnpEff, VEP, bcftools csq or ANNOVAR."
        )
    request = Request(VariantSelection(), annotate=True, keep_info=False, threads=available_threads())
    sites = np.concatenate([new_sites([], [], [], ([], []), None), *source.site_blocks(request)])
    genes = gene_table(sites, np.ones(len(sites), dtype=bool))
    places = pd.DataFrame(sites[["chrom", "pos", "ref", "alt"]][genes.pop("row")])
    table = pd.concat([places, genes], axis=1)
    return table.drop_duplicates(ignore_index=True)


def main_file(path: Path) -> Path:
    """The file with the genotypes, given it, another file of its set, its index or the set's prefix."""
    if path.suffix in (".tbi", ".csi", ".bgi") or path.name.endswith(".pvar.zst"):
        return main_file(path.with_suffix(""))
    if path.suffix in _MAIN_SUFFIXES:
        choices = [path.with_suffix(suffix) for suffix in _MAIN_SUFFIXES[path.suffix]]
    else:
        choices = [path, *(Path(f"{path}{suffix}") for suffix in (".pgen", ".bed", ".ped", ".bgen"))]
    if found := next((choice for choice in choices if choice.is_file()), None):
        return found
    if choices[0].exists():
        raise InputError(f"{path} is a folder or a pipe. Name the genotype files themselves.")
    raise InputError(f"The genotype file {choices[0]} does not exist. Check its name and folder.")


def format_of(path: Path) -> str:
    """Name a file's format: vcf, bcf, bed, pgen, ped, bgen, gxg or, failing those, table."""
    with open_bytes(path) as stream:
        start = stream.read(64)
    if not start:
        raise damaged(path, "it is empty")
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"##fileformat=VCF", b"#CHROM\tPOS")):
        return "vcf"
    if start.startswith(b"BCF\x02"):
        return "bcf"
    if start.startswith(STORE_MANIFEST.encode(), _ZIP_NAME_OFFSET):
        return "gxg"
    if start.startswith(b"bgen", 16):
        return "bgen"
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".bgz")).suffix[1:]
    if suffix == "bcf":
        raise damaged(path, "it does not start as BCF does")
    return suffix if suffix in _READERS else "table"


def open_source(path: Path, options: FileOptions) -> Source:
    try:
        module, _, name = _READERS[format_of(path)].rpartition(".")
        source: Source = getattr(import_module(f"gxgscan.io.genotypes.{module}"), name)(path, options)
    except PermissionError as error:
        raise InputError(
            f"{error.filename} cannot be read: {error.strerror}. Check its permissions."
        ) from error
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
    return sources


def _settings(given: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were given, for `run.json`. That file holds no sample ID, so lists stay out."""
    settings: dict[str, Any] = {}
    for name, value in given.items():
        if name in ("paths", "threads", "not_genotypes") or value is None or value is False:
            continue
        if isinstance(value, str | Path | int | float):
            settings[name] = str(value) if isinstance(value, Path) else value
        else:
            settings[name] = (
                [str(each) for each in value] if name in ("chr", "not_chr", "regions") else "a list"
            )
    return settings
