"""The run, from inputs to a result. The command line, `scan`, `replicate` and `power` all go through it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from gxgscan.analysis import saving
from gxgscan.analysis.clock import StageClock
from gxgscan.analysis.estimate import check_limits, estimate_run, past_memory_limit
from gxgscan.analysis.restricting import restrict_search
from gxgscan.assembly import assemble_result
from gxgscan.data import Features, Integers, Trait
from gxgscan.errors import InputError
from gxgscan.execution import check_cluster, thread_count
from gxgscan.features.conditioning import conditioned, find_conditions
from gxgscan.inputs import Inputs
from gxgscan.models import NullModel, fit_null_model
from gxgscan.result import Result, overview
from gxgscan.search import Estimate, Ranking, SearchPlan, plan_interactions, plan_search, run_search
from gxgscan.search.estimates import overview_of_pairs
from gxgscan.search.mdr import labelled_folds, stratified_folds
from gxgscan.settings import Execution, SearchSettings
from gxgscan.structure import with_structure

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
    clock, threads = StageClock(inputs.seconds), thread_count(execution.threads)
    if execution.client:
        check_cluster(execution.client)
    with saving.claim_for_run(inputs, execution) as checkpoint_file:
        with clock.stage("read"):
            trait = inputs.analysed_trait()
            features = inputs.make_features(trait)
            trait, features, settings = _condition(trait, features, settings, inputs, execution)
            features, settings = restrict_search(features, settings, inputs)
            trait, features = with_structure(
                trait, features, *inputs.structure, threads=threads, progress=execution.progress
            )
            _announce_inputs(features, trait, execution)
        with clock.stage("search"):
            model = fit_null_model(trait, execution.max_memory_gb)
            plan = _plan(features, trait, model, settings, inputs, execution)
            if execution.dry_run:
                return estimate_run(plan, inputs, execution, clock.elapsed())
            if execution.out and not checkpoint_file:  # A finished run is being resumed.
                return saving.reopen(plan, execution.out, execution)
            _check_and_announce_search(plan, inputs, execution, clock.elapsed())
            searched = run_search(plan, execution, checkpoint_file)
            if execution.part and checkpoint_file:
                saving.record_part(checkpoint_file, inputs, execution)
                return None
            ranking = Ranking(plan, searched.found)
            if conclude:
                return conclude(ranking)
        with clock.stage("follow_up"), saving.follow_up_tasks(plan, checkpoint_file, execution) as tasks:
            result = assemble_result(ranking, execution, tasks)
        record = inputs.origin | {"seconds": clock.record(searched.earlier_seconds)}
        return saving.save(replace(result, run=result.run | record), plan, execution)


def _condition(
    trait: Trait, features: Features, settings: SearchSettings, inputs: Inputs, execution: Execution
) -> tuple[Trait, Features, SearchSettings]:
    """Put the trait on the features' samples, with the terms of `condition` among its covariates."""
    trait = trait.for_samples(features.samples)
    features, conditions = find_conditions(
        settings.condition, features, trait, inputs.genotypes, execution.progress
    )
    return conditioned(trait, conditions), features, replace(settings, condition=tuple(conditions))


def _plan(
    features: Features,
    trait: Trait,
    model: NullModel,
    settings: SearchSettings,
    inputs: Inputs,
    execution: Execution,
) -> SearchPlan:
    """Plan the search by score, and the search for interactions."""
    folds = _choose_folds(model, trait, settings, inputs)
    plan = plan_search(features, trait, model, folds, settings, thread_count(execution.threads))
    # Planning the interactions packs the features. A search that is too large for that will be refused.
    return (
        plan_interactions(plan) if execution.merge or not past_memory_limit(plan, inputs, execution) else plan
    )


def _choose_folds(
    model: NullModel, trait: Trait, settings: SearchSettings, inputs: Inputs
) -> Integers | None:
    """Return each sample's fold, from the user's column or else stratified; or None without folds."""
    if "folds" in inputs.columns:
        return labelled_folds(inputs.columns["folds"].reindex(trait.samples))
    return stratified_folds(model.response, settings.folds, settings.seed)


def _announce_inputs(features: Features, trait: Trait, execution: Execution) -> None:
    """Tell the user which samples and features will be analysed, and what structure the samples have."""
    if execution.messages:
        lines = overview.overview_of_features(features, trait) + overview.structure_lines(trait)
        execution.say(overview.as_text(lines))


def _check_and_announce_search(
    plan: SearchPlan, inputs: Inputs, execution: Execution, seconds: float
) -> None:
    """Refuse a search that is past its limits, or else tell the user how large it is."""
    if not execution.merge:
        check_limits(plan, inputs, execution, seconds)
    if (execution.min_count or 0) > plan.data.n_samples:
        raise InputError(
            f"`min_count={execution.min_count}` is more than the {plan.data.n_samples:,} samples, so a "
            "report could show nothing. Lower it."
        )
    if execution.messages:
        lines = overview_of_pairs(plan.n_combinations, plan.testable_pairs)
        if plan.fold_winners == "kept":
            lines.append(("Folds", "The search is so large that cvc counts wins among the kept rows only."))
        blank_line = ("", "")
        execution.say(overview.as_text([*lines, blank_line]))
