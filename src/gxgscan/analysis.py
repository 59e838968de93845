"""The run, from inputs to a result. The command line, `scan`, `replicate` and `power` all go through it."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from gxgscan.assembly import follow_up, kept_rows
from gxgscan.data import Features, Integers, Trait
from gxgscan.engine import compile_clock
from gxgscan.errors import InputError
from gxgscan.execution import check_cluster, thread_count
from gxgscan.features.arrays import with_exposure
from gxgscan.features.conditioning import conditioned, find_conditions
from gxgscan.features.targets import find_targets
from gxgscan.inputs import Inputs, open_files
from gxgscan.models import NullModel, fit_null_model
from gxgscan.result import Result, account, load, write_atomically
from gxgscan.result.folder import REPORT_FILE, claim_run_folder, is_finished
from gxgscan.search import (
    Estimate,
    Ranking,
    SearchPlan,
    check_limits,
    estimate,
    past_memory_limit,
    plan_interactions,
    plan_search,
    run_search,
)
from gxgscan.search.estimates import account_of_pairs
from gxgscan.search.mdr import labelled_folds, stratified_folds
from gxgscan.search.running import part_files
from gxgscan.settings import Execution, RunConfig, SearchSettings

Conclusion = TypeVar("Conclusion")


def analyse(
    inputs: Inputs,
    settings: SearchSettings,
    execution: Execution,
    conclude: Callable[[Ranking], Conclusion] | None = None,
) -> Result | Estimate | Conclusion | None:
    """Run one analysis. Each step returns a new value and changes none of its arguments.

    Returns the `Result`; or an `Estimate` for a dry run, and None for one part of a run. A caller that
    wants something other than a result's tables gives `conclude`, and gets what that returns.
    """
    clock = StageClock(inputs.seconds)
    if execution.client:
        check_cluster(execution.client)
    with _claim_folder(inputs, execution) as checkpoint_file:
        with clock.stage("read"):
            trait = inputs.analysed_trait()
            features = inputs.make_features(trait)
            trait = trait.for_samples(features.samples)
            features, conditions = find_conditions(
                settings.condition, features, trait, inputs.genotypes, execution.progress
            )
            settings = replace(settings, condition=tuple(conditions))
            features, settings = _restrict_search(features, settings, inputs)
            _announce_inputs(features, trait, execution)
            trait = conditioned(trait, conditions)
        with clock.stage("search"):
            model = fit_null_model(trait, execution.max_memory_gb)
            folds = _choose_folds(model, trait, settings, inputs)
            plan = plan_search(features, trait, model, folds, settings, thread_count(execution.threads))
            # Planning the interactions packs the features, so a search that is too large goes without. It is
            # refused below, or only estimated.
            if not past_memory_limit(plan, execution) or execution.merge:
                plan = plan_interactions(plan)
            if execution.dry_run:
                return estimate(plan, execution, clock.elapsed())
            if execution.out and not checkpoint_file:  # A finished run is being resumed.
                return _reopen(plan, execution.out, execution)
            _check_and_announce_search(plan, execution)
            searched = run_search(plan, execution, checkpoint_file)
            if execution.part and checkpoint_file:
                _record_part(checkpoint_file, inputs, execution)
                return None
            ranking = Ranking(plan, searched.found)
            if conclude:
                return conclude(ranking)
            rows = kept_rows(ranking)
        with clock.stage("follow_up"):
            result = follow_up(ranking, rows, execution)
        record = inputs.origin | {"seconds": clock.record(searched.earlier_seconds)}
        return _save(replace(result, run=result.run | record), plan, execution)


def merge_files(execution: Execution) -> Result:
    """Join the parts in `execution.merge`, reading again the files that they were run on."""
    configs, origins = zip(*map(_read_part, part_files(execution.merge)), strict=True)
    config = configs[0]
    genotypes = config.cohort.genotypes
    directory = Path(origins[0]["directory"])
    min_counts = [execution.min_count, *(origin.get("min_count") for origin in origins)]
    execution = replace(execution, min_count=max(filter(None, min_counts), default=None))
    command = _whole_command(origins[0]["command"], execution.out)
    out = execution.out and execution.out.absolute()
    folders = [each.absolute() for each in execution.merge]
    # Relative paths start where the parts ran or, if the files have been moved from there, from here.
    is_there = directory.is_dir() and any((directory / path).parent.is_dir() for path in genotypes)
    with chdir(directory if is_there else Path.cwd()):
        execution = replace(execution, out=out, merge=folders)
        result = analyse(open_files(config, execution, command), config.search, execution)
    assert isinstance(result, Result)
    return result


class StageClock:
    """Times the stages of a run, with the compiling and loading of kernels counted apart."""

    def __init__(self, opening_seconds: float) -> None:
        self._started = time.perf_counter() - opening_seconds
        self._seconds = {"read": opening_seconds, "compile": 0.0, "search": 0.0, "follow_up": 0.0}

    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        with compile_clock() as compiling:
            yield
        self._seconds["compile"] += compiling()
        self._seconds[name] += time.perf_counter() - started - compiling()

    def record(self, earlier_search: float) -> dict[str, float]:
        """Return the `seconds` of `run.json`. `earlier_search` was spent by stopped runs or by parts."""
        seconds = self._seconds | {"search": self._seconds["search"] + earlier_search}
        return seconds | {"total": sum(seconds.values())}


def _claim_folder(inputs: Inputs, execution: Execution) -> AbstractContextManager[Path | None]:
    """Give the checkpoint's file; or None if nothing is to be saved, or a finished run is resumed."""
    out, force, resume = execution.out, execution.force, execution.resume
    if not out or execution.dry_run or (resume and not force and is_finished(out)):
        return nullcontext()
    return claim_run_folder(
        out, force=force, resume=resume, inputs=inputs.paths, part=execution.part, report=execution.report
    )


def _restrict_search(
    features: Features, settings: SearchSettings, inputs: Inputs
) -> tuple[Features, SearchSettings]:
    """Add any exposure to the features, and state every restriction by the features' exact names."""
    if settings.exposure:
        features = with_exposure(features, inputs.columns["exposure"])
        return features, replace(settings, exposure=None, anchor=(features.names[-1],))
    if inputs.genes_against_snps and not settings.restrictions:
        names, is_gene = features.table["feature"], features.table["kind"] == "gene"
        return features, replace(settings, between=(tuple(names[is_gene]), tuple(names[~is_gene])))
    return find_targets(features, settings)


def _choose_folds(
    model: NullModel, trait: Trait, settings: SearchSettings, inputs: Inputs
) -> Integers | None:
    """Return each sample's fold, from the user's column or else stratified; or None without folds."""
    if "folds" in inputs.columns:
        return labelled_folds(inputs.columns["folds"].reindex(trait.samples))
    return stratified_folds(model.response, settings.folds, settings.seed)


def _announce_inputs(features: Features, trait: Trait, execution: Execution) -> None:
    """Tell the user which samples and features will be analysed."""
    if execution.messages:
        execution.say(account.as_text(account.account_of_features(features, trait)))


def _check_and_announce_search(plan: SearchPlan, execution: Execution) -> None:
    """Refuse a search that is past its limits, or else tell the user how large it is."""
    if not execution.merge:
        check_limits(plan, execution)
    if (execution.min_count or 0) > plan.data.n_samples:
        raise InputError(
            f"`min_count={execution.min_count}` is more than the {plan.data.n_samples:,} samples, so a "
            "report could show nothing. Lower it."
        )
    if execution.messages:
        lines = account_of_pairs(plan.n_combinations, plan.testable_pairs)
        blank_line = ("", "")
        execution.say(account.as_text([*lines, blank_line]))


def _save(result: Result, plan: SearchPlan, execution: Execution) -> Result:
    """Write the tables before the report, so that they survive whatever happens to it."""
    if execution.out:
        result = replace(result, run=result.run | {"fingerprint": plan.fingerprint})
        result.save(execution.out, force=execution.force)
        _write_report(result, execution.out, execution)
    return result


def _write_report(result: Result, out: Path, execution: Execution) -> None:
    if execution.report:
        from gxgscan.report import write_report

        write_report(result, out, min_count=execution.min_count)


def _reopen(plan: SearchPlan, out: Path, execution: Execution) -> Result:
    """Return the finished run in `out`, as a requeued job may find it. Write its report if that is due."""
    result = load(out)
    if plan.fingerprint != result.run.get("fingerprint"):
        raise InputError(
            f"{out} holds a finished run of other inputs or settings, so there is nothing to resume. "
            "Choose another folder, or add `force=True` to replace it."
        )
    execution.say(f"\n{out} is finished already.\n")
    if execution.min_count or not (out / REPORT_FILE).exists():
        _write_report(result, out, execution)
    return result


def _record_part(checkpoint_file: Path, inputs: Inputs, execution: Execution) -> None:
    """Mark a part as finished, with what `merge_files` needs to read its inputs again."""
    record = {"directory": None, "command": None, "min_count": execution.min_count} | inputs.origin
    with write_atomically(checkpoint_file.with_suffix(".json")) as temporary:
        temporary.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def _read_part(checkpoint_file: Path) -> tuple[RunConfig, dict[str, Any]]:
    """Return a finished part's configuration, and all that `_record_part` wrote."""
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
