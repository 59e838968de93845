"""Several traits from one decoding of the genotypes. Each is an ordinary run, in a folder of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from gxgscan.analysis import analyse, saving
from gxgscan.analysis.estimate import for_all_traits
from gxgscan.errors import InputError
from gxgscan.inputs import Inputs
from gxgscan.inputs.files import open_files
from gxgscan.io.genotypes.replay import decoding_once
from gxgscan.result import Result, claim_folder
from gxgscan.result.folder import RUN_FILE, TRAITS_FILE, TRAITS_RECORD
from gxgscan.result.traits import TraitResults, folder_names, save_summary
from gxgscan.search import Estimate
from gxgscan.search.interactions import check_scale
from gxgscan.settings import Execution, RunConfig, SearchSettings


def analyse_files(
    config: RunConfig, execution: Execution, command: Sequence[str] | None
) -> Result | TraitResults | Estimate | None:
    """Open a run's files, and analyse its trait or its several traits."""
    each_trait = open_files(config, execution, command)
    if len(each_trait) == 1:
        return analyse(each_trait[0], config.search, execution)
    return analyse_traits(each_trait, config.search, execution)


def analyse_traits(
    each_trait: Sequence[Inputs], settings: SearchSettings, execution: Execution
) -> TraitResults | Estimate | None:
    """Analyse each trait in turn, and sum them up. A dry run and a part return what they do in `analyse`."""
    names = [inputs.trait.name for inputs in each_trait]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two of the traits are called {repeated[0]}. Give each once, with its own name.")
    for inputs in each_trait:  # Only the family is judged here, as the samples are not yet settled.
        with _naming(inputs.trait.name):
            check_scale(inputs.trait.family, np.ones(1), settings.scale)
    executions = [_in_subfolder(execution, folder) for folder in folder_names(names)]
    outcomes: dict[str, Result | Estimate | None] = {}
    with _claim_folders(each_trait, execution, executions), decoding_once():
        for name, inputs, own in zip(names, each_trait, executions, strict=True):
            execution.say(f"\nTrait {len(outcomes) + 1} of {len(names)}: {name}")
            with _naming(name):
                outcomes[name] = analyse(inputs, settings, own)
        if execution.dry_run:
            estimates = [each for each in outcomes.values() if isinstance(each, Estimate)]
            return for_all_traits(estimates, each_trait[0])
        if execution.part:
            return None
        results = TraitResults({name: each for name, each in outcomes.items() if isinstance(each, Result)})
        if execution.out:
            save_summary(results, execution.out, force=execution.force or execution.resume)
        return results


@contextmanager
def _naming(trait: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"For the trait {trait}: {error}") from error


def _in_subfolder(execution: Execution, name: str) -> Execution:
    return replace(
        execution, out=execution.out and execution.out / name, merge=[each / name for each in execution.merge]
    )


@contextmanager
def _claim_folders(
    each_trait: Sequence[Inputs], execution: Execution, executions: Sequence[Execution]
) -> Iterator[None]:
    """Hold the summary's folder. Whatever would refuse a later trait's folder does so before any work."""
    with ExitStack() as stack:
        if (out := execution.out) and not execution.dry_run:
            if (out / RUN_FILE).exists():
                raise InputError(f"{out} holds the run of a single trait. Choose another folder for these.")
            stack.enter_context(
                claim_folder(
                    out / TRAITS_RECORD,
                    [TRAITS_FILE],
                    force=execution.force or execution.resume,
                    inputs=each_trait[0].paths,
                    part=execution.part and "part-{}-of-{}".format(*execution.part),
                )
            )
        for inputs, own in zip(each_trait, executions, strict=True):
            with saving.claim_for_run(inputs, own):
                pass
        yield
