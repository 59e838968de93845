"""Lines of a text file, compressed or not."""

from __future__ import annotations

import gzip
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from gxgscan.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]

_GZIP_MAGIC = b"\x1f\x8b"
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def first_bytes(path: FilePath, count: int) -> bytes:
    """The start of a file as it is stored, from which its format is recognised."""
    if Path(path).is_fifo():
        raise InputError(f"{path} is a pipe, which can be read only once. Save it as a file.")
    try:
        with Path(path).open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def ends_with(path: FilePath, ending: bytes) -> bool:
    with Path(path).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(ending)))
        return file.read() == ending


def check_bgzf_end(path: FilePath) -> None:
    """Refuse a bgzip file without its end marker: cut between two blocks, it reads as a shorter one."""
    start = first_bytes(path, 14)
    if start[:4] == _BGZF_END[:4] and start[12:] == b"BC" and not ends_with(path, _BGZF_END):
        raise InputError(f"{path} is truncated: it lacks bgzip's end-of-file marker. Copy the file again.")


def text_lines(path: FilePath) -> Iterator[tuple[int, str]]:
    """Each line with its number from 1. Every kind of line end is given as a line feed."""
    check_bgzf_end(path)
    opener = gzip.open if first_bytes(path, 2) == _GZIP_MAGIC else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise InputError(
                        f"{path}, line {number} holds a zero byte, so the file is corrupt or is not "
                        "UTF-8 text. Copy it again, or save it as UTF-8."
                    )
                yield number, line
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8' or .xlsx), "
            "or copy it again if it may be corrupt."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated or corrupt ({error}). Copy the file again.") from None
