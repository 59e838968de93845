"""Recognise a genotype file by its content or name, and load only the reader that it needs."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from gxgscan.errors import InputError
from gxgscan.io.genotypes.source import FileOptions, Source, damaged, open_bytes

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
    "vcf": "genotypes.vcf.Vcf",
    "bcf": "genotypes.bcf.Bcf",
    "bed": "genotypes.pgen.Pgen",
    "pgen": "genotypes.pgen.Pgen",
    "ped": "genotypes.plink_text.Ped",
    "bgen": "genotypes.bgen.Bgen",
    "gxg": "genotypes.store.Store",
    "table": "genotypes.table.TableSource",
}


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
        source: Source = getattr(import_module(f"gxgscan.io.{module}"), name)(path, options)
    except PermissionError as error:
        raise InputError(
            f"{error.filename} cannot be read: {error.strerror}. Check its permissions."
        ) from error
    return source
