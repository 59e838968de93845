"""Read what other programs found: kinship tables, sparse relationship matrices and regenie's predictions."""

from __future__ import annotations

from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from gxgscan.data import Floats, Integers
from gxgscan.errors import InputError
from gxgscan.io.chromosomes import normalise_chromosome
from gxgscan.io.sample_matching import SampleFinder
from gxgscan.io.tables import examples, find_column, first_known, match_name, read_table
from gxgscan.io.text import damaged, file_and_sheet, filled_lines, is_workbook
from gxgscan.structure.kinship import LEAST_RELATIONSHIP, Pairs

_FIRST, _SECOND, _KINSHIP = ("iid1", "id1"), ("iid2", "id2"), ("kinship", "kin")


def read_kinship(path: Path, finder: SampleFinder) -> Pairs:
    """Read a table of KING or plink2, GCTA's .grm.sp, or SAIGE's .mtx. The last two have their IDs beside."""
    if path.name.endswith(".grm.id") and path.with_suffix(".sp").is_file():
        path = path.with_suffix(".sp")
    is_text = not is_workbook(file_and_sheet(path)[0])
    start = [line for _, line in islice(filled_lines(path), 2)] if is_text else []
    stem = str(path).removesuffix(".gz")
    if start and start[0].startswith("%%MatrixMarket"):
        first, second, values = _read_matrix(path, Path(f"{stem}.sampleIDs.txt"), finder, counted_from=1)
    elif stem.endswith(".sp"):
        first, second, values = _read_matrix(path, Path(stem).with_suffix(".id"), finder, counted_from=0)
    elif len(start) == 1 and "kinship" in start[0].casefold():  # plink2 found no relatives.
        return Pairs.of(len(finder.samples))
    else:
        first, second, values = _read_king_table(path, finder)
    kept = (first >= 0) & (second >= 0) & (values >= LEAST_RELATIONSHIP)
    return Pairs.of(len(finder.samples), first[kept], second[kept], values[kept].clip(max=1))


def _read_king_table(path: Path, finder: SampleFinder) -> tuple[Integers, Integers, Floats]:
    wanted = (*_FIRST, *_SECOND, *_KINSHIP, "fid", "fid1", "fid2")
    table = read_table(path, known_names=_FIRST, only=wanted)
    first, second, kinship = (first_known(table.columns, names) for names in (_FIRST, _SECOND, _KINSHIP))
    if not (first and second and kinship):
        raise InputError(
            f"{path}, given as `kinship`, needs the columns ID1, ID2 and Kinship, as from KING or plink2 "
            "--make-king-table. Or give GCTA's .grm.sp or SAIGE's .sparseGRM.mtx, with its IDs beside it."
        )
    column = find_column(table, kinship, str(path))
    values = column.numbers()
    if (values > 0.55).any():
        raise column.refuse(
            column.cells[values > 0.55].iloc[0],
            "is no kinship coefficient, which is 0.5 for twins and 0.25 for siblings. Halve the column.",
        )
    families = [first_known(table.columns, [name, "fid"]) for name in ("fid1", "fid2")]
    both = pd.concat([table[name] for name in families if name]) if all(families) else None
    rows = finder.rows(pd.concat([table[first], table[second]]), both)
    if (rows < 0).all():
        raise finder.refuse(path, "kinship", table[first])
    return rows[: len(table)], rows[len(table) :], 2 * np.nan_to_num(values)


def _read_matrix(
    path: Path, id_path: Path, finder: SampleFinder, counted_from: int
) -> tuple[Integers, Integers, Floats]:
    """Read lines of row, column and relationship. MatrixMarket counts from 1, and starts with its size."""
    if not id_path.is_file():
        raise InputError(f"{path}, given as `kinship`, needs its sample IDs in {id_path}. Put them there.")
    ids = [line.split() for _, line in filled_lines(id_path) if not line.startswith("#")]
    has_families = all(len(cells) > 1 for cells in ids)
    rows = finder.rows([cells[-1] for cells in ids], [cells[0] for cells in ids] if has_families else None)
    if (rows < 0).all():
        raise finder.refuse(id_path, "kinship", (cells[-1] for cells in ids))
    lines = [line for _, line in filled_lines(path) if not line.startswith("%")]
    try:
        entries = np.loadtxt(lines or ["empty"], ndmin=2).reshape(len(lines), 3)
    except ValueError as error:
        raise damaged(path, "each line needs a row, a column and a value") from error
    size, entries = entries[:counted_from], entries[counted_from:]
    places = np.nan_to_num(entries[:, :2], nan=-1).astype(np.int64) - counted_from
    # Both programs write the whole diagonal, so the last sample must appear.
    is_whole = (size == [len(ids), len(ids), len(entries)]).all() and places.max(initial=0) == len(ids) - 1
    if not is_whole or places.min(initial=0) < 0:
        raise InputError(
            f"{path} does not fit the {len(ids):,} IDs of {id_path.name}. One of them is truncated or from "
            "another data set; copy both again."
        )
    # An inbred line has 2 with itself, and so twice as much with the others.
    values, spreads, is_own = np.nan_to_num(entries[:, 2]), np.ones(len(ids)), places[:, 0] == places[:, 1]
    spreads[places[is_own, 0]] = np.sqrt(values[is_own].clip(min=0.1))
    return rows[places[:, 0]], rows[places[:, 1]], values / spreads[places].prod(axis=1)


def read_predictions(path: Path, trait: str, finder: SampleFinder) -> dict[str, Floats]:
    """Read regenie's .loco file, or the _pred.list that names one for each trait.

    Returns each chromosome's row of predictions, with NaN for a sample that has none.
    """
    lines = filled_lines(path)
    header = next((line.split() for _, line in lines), [""])
    if header[0].upper() != "FID_IID":
        return read_predictions(_listed_predictions(path, trait), trait, finder)
    rows = finder.rows(header[1:])
    if (rows < 0).all():
        raise finder.refuse(path, "loco", header[1:])
    predictions: dict[str, Floats] = {}
    for number, line in lines:
        chrom, *cells = line.replace("NA", "nan").split()
        try:
            values = np.array(cells, np.float64).reshape(len(rows))
        except ValueError as error:
            raise InputError(
                f"{path}, line {number} needs a chromosome and {len(rows):,} numbers. Copy or write it again."
            ) from error
        name = "X" if chrom == "23" and len(predictions) == 22 else str(normalise_chromosome(chrom, None))
        predictions[name] = np.full(len(finder.samples), np.nan)
        predictions[name][rows[rows >= 0]] = values[rows >= 0]
    if "X" in predictions and "24" in predictions:  # The species has more autosomes than we do.
        predictions["23"] = predictions.pop("X")
    if not predictions or list(predictions) == ["0"]:
        raise InputError(
            f"{path}, given as `loco`, has no row for a chromosome. Give the .loco file of regenie's step 1."
        )
    return predictions


def _listed_predictions(path: Path, trait: str) -> Path:
    rows = [line.split(maxsplit=1) for _, line in filled_lines(path)]
    if not rows or not all(len(row) == 2 and ".loco" in row[1] for row in rows):
        raise InputError(
            f"{path}, given as `loco`, is neither a .loco file, which starts with FID_IID, nor a _pred.list. "
            "Give either from regenie's step 1."
        )
    files = {name: Path(file) for name, file in rows}
    if (name := match_name(trait, files)) is None:
        raise InputError(
            f"{path} lists predictions for {examples(files)}, but none for {trait}. Give its .loco file."
        )
    # regenie writes absolute paths, which are wrong once the folder has moved.
    beside = path.parent / files[name].name
    found = files[name] if files[name].is_file() else beside
    if not found.is_file():
        raise InputError(f"{path} lists {files[name]}, which does not exist. Give the .loco file itself.")
    if not next((line for _, line in filled_lines(found)), "").upper().startswith("FID_IID"):
        raise InputError(f"{found}, which {path.name} lists, does not start with FID_IID. Write it again.")
    return found
