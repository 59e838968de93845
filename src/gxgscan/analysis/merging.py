"""Joining the parts of a run that the command line made."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

from gxgscan.analysis.several_traits import analyse_files
from gxgscan.errors import InputError
from gxgscan.result import Result
from gxgscan.result.traits import TraitResults, folder_names
from gxgscan.search.running import part_files
from gxgscan.settings import Execution, RunConfig, split_names


def merge_files(execution: Execution) -> Result | TraitResults:
    """Join the parts in `execution.merge`, reading again the files that they were run on."""
    config, origins = _read_parts(execution.merge)
    directory = Path(origins[0]["directory"])
    min_counts = [execution.min_count, *(origin.get("min_count") for origin in origins)]
    command = _whole_command(origins[0]["command"], execution.out)
    execution = replace(
        execution,
        out=execution.out and execution.out.absolute(),
        merge=[each.absolute() for each in execution.merge],
        min_count=max(filter(None, min_counts), default=None),
        save_burdens=execution.save_burdens or any(origin.get("save_burdens") for origin in origins),
    )
    # Relative paths start where the parts ran or, if the files have been moved from there, from here.
    is_there = directory.is_dir() and any(
        (directory / path).parent.is_dir() for path in config.cohort.genotypes
    )
    with chdir(directory if is_there else Path.cwd()):
        result = analyse_files(config, execution, command)
    assert isinstance(result, Result | TraitResults)
    return result


def _read_parts(folders: Sequence[Path]) -> tuple[RunConfig, Sequence[dict[str, Any]]]:
    """Return the configuration of a run of one trait or of several, and the record of each part."""
    of_traits = sorted(folders[0].glob("*/part-*.checkpoint"))
    if not any(folders[0].glob("part-*")):
        for config, _ in map(_read_part, of_traits):
            if several := config.cohort.several:
                names = split_names(several.trait)
                # Every trait's parts are checked before any work is done.
                parts = [part_files([each / name for each in folders]) for name in folder_names(names)]
                origins = [_read_part(path)[1] for paths in parts for path in paths]
                return replace(config, cohort=replace(config.cohort, trait=several, several=None)), origins
    configs, own = zip(*map(_read_part, part_files(folders)), strict=True)
    return configs[0], own


def _read_part(checkpoint_file: Path) -> tuple[RunConfig, dict[str, Any]]:
    """Return a finished part's configuration, and all that `record_part` wrote."""
    path = checkpoint_file.with_suffix(".json")
    try:
        origin: dict[str, Any] = json.loads(path.read_bytes())
        if origin["directory"]:
            return RunConfig.from_json(origin["recipe"]), origin
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        cause = "is damaged" if path.exists() else "has not finished"
        raise InputError(
            f"{path.stem} in {path.parent} {cause}. Run that part again with `resume=True`."
        ) from error
    raise InputError(
        f"{path.stem} in {path.parent} was run in Python. Join its parts there, with scan(..., merge=)."
    )


def _whole_command(command: Sequence[str], out: Path | None) -> list[str]:
    """Return a part's command as that of the one run that would give the merged result."""
    words, whole = iter(command), []
    for word in words:
        if word in ("--part", "--out"):
            next(words, None)
        elif not word.startswith(("--part=", "--out=")):
            whole.append(word)
    return [*whole, "--out", str(out)]
