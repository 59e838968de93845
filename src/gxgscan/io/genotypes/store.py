"""Decoded variants, saved once so that other traits and schemes start in seconds.

The file is a zip archive, whose checksums reveal any damage: a JSON manifest, then for each block its
sites as JSON and its minor-allele calls as plain arrays. QC depends on the trait, so none is applied.
"""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gxgscan.errors import InputError, OutputError
from gxgscan.io.genotypes.annotations import field_places, with_fewer_values
from gxgscan.io.genotypes.calls import (
    MAX_BLOCK_CALLS,
    MAX_BLOCK_RECORDS,
    SITE,
    Calls,
    Sites,
    drop,
    in_use,
    join_calls,
    with_empty_rows,
)
from gxgscan.io.genotypes.files import Genotypes
from gxgscan.io.genotypes.opening import STORE_MANIFEST, starts_as_store
from gxgscan.io.genotypes.source import FileOptions, Job, Places, Request, Source
from gxgscan.io.genotypes.streams import BLOCK_BYTES
from gxgscan.io.regions import overlapping
from gxgscan.io.text import damaged, first_bytes
from gxgscan.result import check_not_input, write_atomically
from gxgscan.settings import Progress

FORMAT_VERSION = 2
"""Version 1, which is still read, lacks `_SINCE_VERSION_2`, the transcripts and `ref_provisional`."""
_SOURCE_FIELDS = ("own_trait", "plink_coding", "annotated", "mixes_in_traits", "info_numbers")
_SINCE_VERSION_2 = ("build", "call_limits", "transcript_fields", "centimorgans")
_SITE_FIELDS = [name for name in SITE.names or () if name not in ("mac", "n_alleles", "call_rate")]
_PARTS = ("sites", "starts", "samples", "codes", "haploid", "transcripts")
"""The last holds every transcript's fields. It is large, and is read only if some are asked for."""


def save_variants(
    genotypes: Genotypes,
    path: str | Path,
    *,
    max_maf: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
    on_note: Callable[[str], None] | None = None,
) -> int:
    """Save the selected variants in one file that `read_genotypes` opens.

    The file holds individuals' genotypes, so guard it like its source.

    Parameters
    ----------
    genotypes
        From `read_genotypes`, whose choice of samples and variants applies.
    path
        The file to write, such as ``cohort.gxg``.
    max_maf
        Save only variants below this frequency among the selected samples.
    force
        Replace an earlier file of saved variants. An input, or any other file, is never replaced.
    progress
        Called with the stage's name and the share of it that is done.
    on_note
        Called with each sentence about the reading, such as how many entries of a list matched.

    Returns
    -------
    int
        The number of variants saved.
    """
    path = Path(path)
    if max_maf is not None and not 0 < max_maf <= 0.5:
        raise InputError(f"`max_maf` must be above 0 and at most 0.5; got {max_maf}.")
    check_not_input(path, genotypes.inputs)
    if os.path.lexists(path) and not _is_store(path):
        raise OutputError(
            f"{path} exists, and is not a file of variants saved by gxgscan. Choose another name."
        )
    if path.exists() and not force:
        raise OutputError(f"{path} exists already. Choose another name, or replace it with `force=True`.")
    blocks = genotypes.keeping(genotypes.transcript_fields).map_blocks(
        partial(_encode, max_maf=max_maf),
        genotypes.samples,
        keep_filtered=True,
        annotate=True,
        keep_info=True,
        progress=progress,
    )
    saved, seen, spans = [], [], []
    with write_atomically(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(STORE_MANIFEST, json.dumps(_manifest(genotypes, max_maf)), zipfile.ZIP_DEFLATED)
        for number, (sites, parts) in enumerate(blocks):
            for name, content in zip(_PARTS, parts, strict=True):
                archive.writestr(f"{number}/{name}", content)
            saved.append(int(in_use(sites).sum()))
            spans.append(_spans(sites))
            if genotypes.selection.lists:
                sites["info"] = sites["genes"] = None  # Only the names and places are needed again.
                seen.append(sites)
        archive.writestr("blocks", str(len(saved)))
        archive.writestr("spans", json.dumps(spans), zipfile.ZIP_DEFLATED)
        notes = genotypes.notes + (genotypes.selection.describe_matches(np.concatenate(seen)) if seen else [])
    if on_note:
        for note in notes:
            on_note(note)
    return sum(saved)


def _spans(sites: Sites) -> dict[str, list[int]] | None:
    """Return the first and last base of a block on each chromosome, or None if it must always be read.

    That is so if it describes a compound change, to which another block may point.
    """
    if any(len(each) > 4 and each[4] for genes in sites["genes"] for each in genes):
        return None
    ends = sites["pos"] + [len(ref) for ref in sites["ref"]]
    on_each = {chrom: sites["chrom"] == chrom for chrom in dict.fromkeys(sites["chrom"])}
    return {chrom: [int(sites["pos"][on].min()), int(ends[on].max())] for chrom, on in on_each.items()}


def _is_store(path: Path) -> bool:
    """Judge by the content alone, since anyone may name a file .gxg."""
    return path.is_file() and not path.is_symlink() and starts_as_store(first_bytes(path, 64))


class Store(Source):
    """A file that `save_variants` wrote."""

    names_are_final = True

    def __init__(self, path: Path, options: FileOptions) -> None:
        self.paths = [path]
        with self._open() as archive:
            manifest = json.loads(archive.read(STORE_MANIFEST))
            self.n_blocks = int(archive.read("blocks"))
            self.spans = json.loads(archive.read("spans")) if "spans" in archive.namelist() else []
        if manifest["format_version"] not in (1, FORMAT_VERSION):
            raise InputError(
                f"{path} was saved by another version of gxgscan. Save it again from the genotypes."
            )
        for name in ("samples", "max_maf", *_SOURCE_FIELDS):
            setattr(self, name, manifest[name])
        for name in manifest.keys() & _SINCE_VERSION_2:
            setattr(self, name, manifest[name])
        self.sexes = manifest["sexes"]
        if manifest["own_table"] is not None:
            self.own_table = pd.DataFrame(manifest["own_table"], index=pd.Index(self.samples), dtype=str)
            self.own_table.attrs = manifest["own_table_attrs"]

    def stated_sexes(self) -> dict[str, int]:
        return dict(zip(self.samples, self.sexes, strict=True))

    def can_seek(self, places: Places) -> bool:
        return bool(self.spans) and not places.names

    def _may_hold(self, number: int, places: Places | None) -> bool:
        if not (number and places and self.can_seek(places)) or self.spans[number] is None:
            return True
        spans = self.spans[number].items()
        return any(
            overlapping(np.array([span]), places.spans[chrom]).any()
            for chrom, span in spans
            if chrom in places.spans
        )

    def jobs(self, request: Request) -> Iterator[Job]:
        """Yield the blocks.

        A biobank's VCF gives very short ones, which are joined to spare QC's overhead.
        """
        with_fields = request.annotate and request.transcript_fields and self.transcript_fields
        most_sites = min(MAX_BLOCK_RECORDS, MAX_BLOCK_CALLS // len(self.samples))
        blocks, n_sites, n_bytes = list[list[bytes]](), 0, 0
        with self._open() as archive:
            for number in range(self.n_blocks):
                if not self._may_hold(number, request.places):
                    continue
                parts = [archive.read(f"{number}/{name}") for name in _PARTS[: None if with_fields else -1]]
                size = len(zlib.decompress(parts[_PARTS.index("starts")])) // 4 - 1
                if blocks and (n_sites + size > most_sites or n_bytes > BLOCK_BYTES // 4):
                    yield partial(self._decode_all, blocks, request), number / self.n_blocks
                    blocks, n_sites, n_bytes = [], 0, 0
                blocks.append(parts)
                n_sites, n_bytes = n_sites + size, n_bytes + sum(map(len, parts))
        if blocks:
            yield partial(self._decode_all, blocks, request), 1.0

    def _decode_all(self, blocks: list[list[bytes]], request: Request) -> Calls:
        return join_calls([self._decode(parts, request) for parts in blocks])

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.paths[0]) as archive:
                yield archive
        except (
            zipfile.BadZipFile,
            zlib.error,
            KeyError,
            EOFError,
            OSError,
            RuntimeError,
            ValueError,
        ) as error:
            raise damaged(self.paths[0], error) from error

    def _decode(self, parts: list[bytes], request: Request) -> Calls:
        try:
            text, starts, samples, codes, haploid, *transcripts = map(zlib.decompress, parts)
        except zlib.error as error:
            raise damaged(self.paths[0], error) from error
        columns = json.loads(text)
        genes, info = columns.pop("genes"), columns.pop("info")
        sites = np.zeros(len(genes), dtype=SITE)
        sites["ref_provisional"] = self.plink_coding or self.mixes_in_traits  # for version 1
        for name, values in columns.items():
            sites[name] = values
        sites["info"] = info if request.keep_info else ""
        sites["genes"].fill(())
        if transcripts:
            places = field_places(request.transcript_fields, self.transcript_fields)
            kept = (with_fewer_values(each, places) for each in json.loads(transcripts[0]))
            sites["genes"] = np.fromiter(kept, dtype=object)
        elif request.annotate:
            sites["genes"] = np.fromiter((tuple(map(tuple, each)) for each in genes), dtype=object)
        was_in_use = in_use(sites)
        request.select(sites)
        for row in np.flatnonzero(was_in_use & ~in_use(sites)).tolist():
            # As in a VCF, a site that is not selected names no gene, but others may point to its changes.
            sites["genes"][row] = tuple(each for each in sites["genes"][row] if len(each) > 4 and each[4])
        arrays = np.frombuffer(codes, np.int8), np.frombuffer(samples, "<i4"), np.frombuffer(starts, "<i4")
        counts = csr_array(arrays, shape=(len(sites), len(self.samples)))
        counts.check_format(full_check=True)
        bits = np.frombuffer(haploid, np.uint8).reshape(len(sites), -1) if haploid else None
        return Calls(sites, with_empty_rows(counts[in_use(sites)], in_use(sites)), bits)


def _manifest(genotypes: Genotypes, max_maf: float | None) -> dict[str, Any]:
    table = genotypes.own_table
    limits = [limit for limit in (max_maf, *(source.max_maf for source in genotypes.sources)) if limit]
    return {
        "format_version": FORMAT_VERSION,
        "samples": genotypes.samples.tolist(),
        "sexes": genotypes.sexes(genotypes.samples).tolist(),
        "max_maf": min(limits, default=None),
        "own_table": None if table is None else table.loc[genotypes.samples].to_dict("list"),
        "own_table_attrs": None if table is None else table.attrs,
        "build": genotypes.build,
        "transcript_fields": genotypes.transcript_fields,
        "centimorgans": genotypes.centimorgans,
        "call_limits": genotypes.sources[0].call_limits,
        **{name: getattr(genotypes, name) for name in _SOURCE_FIELDS},
    }


def _encode(calls: Calls, max_maf: float | None) -> tuple[Sites, list[bytes]]:
    """Return a block's sites and its parts, compressed here so that every thread shares the work."""
    calls = calls.counting_minor()
    sites = calls.sites
    if max_maf is not None:
        copies, called = calls.allele_counts()
        drop(sites, copies >= max_maf * called.clip(1), "too common to be saved")
    kept = in_use(sites)
    counts = Calls(sites, with_empty_rows(calls.sparse[kept], kept)).sparse
    columns = {name: sites[name].tolist() for name in _SITE_FIELDS}
    transcripts = [[(*each, "", "", "")[:6] for each in genes] for genes in columns["genes"]]
    columns["genes"] = [with_fewer_values(genes, ()) for genes in transcripts]
    parts = [
        json.dumps(columns, check_circular=False).encode(),
        counts.indptr.astype("<i4").tobytes(),
        counts.indices.astype("<i4").tobytes(),
        counts.data.tobytes(),
        b"" if calls.haploid is None else calls.haploid.tobytes(),
        json.dumps(transcripts, check_circular=False).encode(),
    ]
    return sites, [zlib.compress(part, 1) for part in parts]
