"""The parts of a split run. Each has files of its own name, so array jobs may share one folder."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from gxgscan.errors import InputError
from gxgscan.pipeline.recipe import Recipe
from gxgscan.pipeline.run import Prepared, prepare
from gxgscan.result import write_atomically
from gxgscan.settings import Execution


@dataclass(frozen=True)
class Part:
    checkpoint: Path
    recipe: Recipe
    directory: Path
    command: list[str]

    def read_inputs(self, execution: Execution) -> Prepared:
        """Read the part's files again: from where it ran or, if they are not there, from here."""
        moved = not any((self.directory / path).parent.is_dir() for path in self.recipe.cohort.genotypes)
        with chdir(Path.cwd() if moved or not self.directory.is_dir() else self.directory):
            return prepare(self.recipe, execution)


def parse_part(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--part must be I/N with I from 1 to N, such as 3/10; got {text!r}.")
    return int(found[1]), int(found[2])


def checkpoint_name(part: tuple[int, int]) -> str:
    return "part-{}-of-{}.checkpoint".format(*part)


def record_part(checkpoint: Path, prepared: Prepared, command: Sequence[str]) -> None:
    """Mark a part as finished, with what `merge` needs to read its inputs again."""
    record = {"recipe": prepared.recipe.as_json(), "directory": str(prepared.directory), "command": command}
    with write_atomically(checkpoint.with_suffix(".json")) as temporary:
        temporary.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def find_parts(folders: Sequence[Path]) -> list[Part]:
    """The parts in `folders`. Whether they make one whole run is for `Study.merge` to say."""
    parts = []
    for folder in folders:
        checkpoints = sorted(folder.glob("part-*-of-*.checkpoint"))
        if not checkpoints:
            raise InputError(f"{folder} holds no part of a run. Give the --out folders of runs with --part.")
        parts += [_read_part(checkpoint) for checkpoint in checkpoints]
    return parts


def _read_part(checkpoint: Path) -> Part:
    path = checkpoint.with_suffix(".json")
    try:
        record = json.loads(path.read_bytes())
        recipe = Recipe.from_json(record["recipe"])
        return Part(checkpoint, recipe, Path(record["directory"]), record["command"])
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        cause = "is damaged" if path.exists() else "has not finished"
        raise InputError(
            f"{path.stem} in {path.parent} {cause}. Run that part's command again with --resume."
        ) from error


def whole_command(command: Sequence[str], out: Path) -> list[str]:
    """A part's command, as that of the one run that would give the merged result."""
    words = iter(command)
    whole = []
    for word in words:
        if word in ("--part", "--out"):
            next(words, None)
        elif not word.startswith(("--part=", "--out=")):
            whole.append(word)
    return [*whole, "--out", str(out)]
