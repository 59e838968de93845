"""A ranked search, followed up and laid out as the tables and the record of a `Result`."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from gxgscan.assembly.judging import judge
from gxgscan.assembly.record import run_record
from gxgscan.assembly.rows import final_rows, pointwise_column
from gxgscan.assembly.tables import feature_table, null_table, observed_features, pair_table, with_risk_maps
from gxgscan.execution import Tasks
from gxgscan.followup.variant_counts import variant_counts
from gxgscan.result import Result
from gxgscan.result.findings import with_effect_sizes
from gxgscan.result.rows import combinations_of
from gxgscan.search import Ranking
from gxgscan.settings import Execution


def assemble_result(ranking: Ranking, execution: Execution, tasks: Tasks) -> Result:
    """Test the rows for interaction, give the verdicts, and make every table of the result."""
    plan = ranking.plan
    features = observed_features(plan)
    judged = judge(ranking, features, tasks)
    rows, signals = final_rows(plan, features, judged.rows, judged.columns, judged.found.reasons)
    if plan.settings.pointwise:
        execution.report_progress("pointwise", 0.0)
        rows = rows._replace(table=rows.table.assign(p_perm=pointwise_column(plan, rows, signals)))
        execution.report_progress("pointwise", 1.0)
    record = run_record(ranking, rows, judged.run, execution)
    exposure = judged.run.exposure_record() if judged.run else None
    result = Result(
        table=rows.table,
        signals=signals,
        features=feature_table(ranking).assign(**judged.single_effects),
        null=null_table(ranking),
        cells=with_risk_maps(judged.found.cells, features, plan),
        effects=judged.found.effects,
        checks=judged.found.checks,
        subgroups=judged.found.subgroups,
        pairs=pair_table(ranking, rows, signals) if plan.settings.follow_up else pd.DataFrame(),
        variants=features.variants,
        variant_counts=variant_counts(combinations_of(signals), features, plan.trait),
        excluded=pd.concat([plan.features.excluded, plan.data.model.excluded], ignore_index=True),
        run=record | {"counts": record["counts"] | judged.counts, "exposure": exposure},
        **judged.unranked,
    )
    return replace(result, signals=with_effect_sizes(result))
