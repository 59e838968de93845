"""The folder of a command other than a scan: some files, and a JSON record that lists them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gxgscan import __version__
from gxgscan.errors import InputError
from gxgscan.result.folder import staging_folder


def check_outputs(record_path: Path, names: Iterable[str], *, force: bool) -> set[str]:
    """Check that files of these names may be written beside `record_path`, and give those they replace.

    `force` replaces only the files that an earlier record lists.
    """
    folder, earlier = record_path.parent, _listed_files(record_path)
    with staging_folder(folder):
        if earlier and not force:
            raise InputError(
                f"{folder} already holds this command's output. Choose another folder, or add --force."
            )
        for name in [*names, record_path.name]:
            if (folder / name).exists() and name not in earlier:
                raise InputError(
                    f"{folder / name} is not this command's output, and would be overwritten. "
                    "Move it away, or choose another folder."
                )
    return earlier


@contextmanager
def write_outputs(record_path: Path, record: dict[str, Any], *, force: bool) -> Iterator[Path]:
    """Give a staging folder, whose files move beside the record only once all are written."""
    folder = record_path.parent
    check_outputs(record_path, [], force=force)
    with staging_folder(folder) as staging:
        yield staging
        names = [*sorted(path.name for path in staging.iterdir()), record_path.name]
        text = json.dumps(record | {"gxgscan": __version__, "files": names}, indent=2, default=str)
        (staging / record_path.name).write_text(text + "\n", encoding="utf-8")
        earlier = check_outputs(record_path, names, force=force)
        for name in names:
            (staging / name).replace(folder / name)
        for name in earlier - set(names):
            (folder / name).unlink(missing_ok=True)


def _listed_files(record_path: Path) -> set[str]:
    try:
        record = json.loads(record_path.read_bytes())
        return {Path(name).name for name in record["files"]} if "gxgscan" in record else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()
