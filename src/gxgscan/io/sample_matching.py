"""Match the sample IDs of one file to those of another, where either may join FID and IID as FID_IID."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from gxgscan.data import Integers
from gxgscan.errors import InputError
from gxgscan.io.tables import examples


def joined_ids(families: Iterable[str], ids: Iterable[str]) -> pd.Index[str]:
    """Return each sample's FID_IID."""
    return _index(families) + "_" + _index(ids)


def best_spelling(spellings: Iterable[Iterable[str]], samples: Iterable[str]) -> pd.Index[str]:
    """Return that spelling of a file's IDs which names the most samples, or the first of those that tie.

    One spelling holds for the whole file. Choosing for each ID would let a stranger's IID pass for a FID_IID.
    """
    known = _index(samples)
    return max(map(_index, spellings), key=lambda ids: int(known.isin(ids).sum()))


def without_zeros(name: str) -> str:
    """Spell an ID without the leading zeros and the decimals that a spreadsheet may drop or add."""
    return re.sub(r"^0+(?=\d)|\.0+$", "", name)


class SampleFinder:
    """Finds some samples by the IDs of another file. `full_ids` has the samples' FID_IID, where known."""

    def __init__(self, samples: pd.Index[str], full_ids: Mapping[str, str]) -> None:
        self.samples = samples
        full = _index([full_ids.get(name, name) for name in samples])
        self._by_full_id = pd.Series(samples, full) if full_ids and full.is_unique else None

    def names(self, ids: Iterable[str], full: pd.Index[str] | None = None) -> pd.Index[str]:
        """Return the sample that each ID names, or "". `full` is each ID's FID_IID, if the file has FIDs."""
        spellings = [_index(ids)] if full is None else [full, _unambiguous(ids, full)]
        choices = []
        for spelling in spellings:
            choices.append(spelling.where(spelling.isin(self.samples), ""))
            if self._by_full_id is not None:
                choices.append(_index(self._by_full_id.reindex(spelling, fill_value="")))
        return best_spelling(choices, self.samples)

    def rows(self, ids: Iterable[str], families: Iterable[str] | None = None) -> Integers:
        """Return each ID's place among the samples, or -1, for a file that a program such as regenie wrote.

        Such programs write FID_IID even where the genotypes have no FID. If nothing matches, it is cut off.
        """
        ids = _index(ids)
        names = self.names(ids, None if families is None else joined_ids(families, ids))
        if (names == "").all():
            halves = [name[len(name) // 2 + 1 :] for name in ids]
            doubled = [
                half if f"{half}_{half}" == name else "" for half, name in zip(halves, ids, strict=True)
            ]
            after_first = _unambiguous([name.partition("_")[2] for name in ids], ids)
            names = best_spelling([doubled, after_first], self.samples)
        return np.asarray(self.samples.get_indexer(names), np.int64)

    def refuse(self, path: Path, keyword: str, ids: Iterable[str]) -> InputError:
        """Return the error for a file that names none of the samples."""
        return InputError(
            f"{path}, given as `{keyword}`, names none of the analysed samples. It has {examples(ids)}; the "
            f"samples are {examples(self.samples)}. Write the IDs alike, or leave the option out."
        )


def respell(
    ids: pd.Index[str], own_full: Mapping[str, str], others: pd.Index[str], others_full: Mapping[str, str]
) -> pd.Index[str]:
    """Return a table's `ids` as `others` spell them. The mappings give either's FID_IID, where known.

    An ID that is not among the others keeps its spelling, and so do all if any matches as it stands.
    """
    if ids.isin(others).any():
        return ids
    names = SampleFinder(others, others_full).names(ids, _index([own_full.get(name, name) for name in ids]))
    return names.where(names != "", ids)


def _unambiguous(ids: Iterable[str], full: pd.Index[str]) -> pd.Index[str]:
    """Return the IIDs, with "" for any that people of several families share."""
    ids = _index(ids)
    of_each_person = ids[~full.duplicated()]
    return ids.where(~ids.isin(of_each_person[of_each_person.duplicated()]), "")


def _index(ids: Iterable[str]) -> pd.Index[str]:
    return pd.Index(ids if isinstance(ids, pd.Index | pd.Series) else list(ids), dtype=str).rename(None)
