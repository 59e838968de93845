"""Tests, verdicts and effect sizes that tell an interaction from main effects among a search's kept rows."""

from gxgscan.followup.effects import count_joint_carriers, describe_combination, joint_carriers, named
from gxgscan.followup.effort import Tested
from gxgscan.followup.gene_pairs import gene_pair_table
from gxgscan.followup.interaction import InteractionTest, interaction_test
from gxgscan.followup.kept_rows import FollowUp, Search, follow_up, verdicts_of
from gxgscan.followup.preparation import RunTests
from gxgscan.followup.statistics import p_on_all_scales, single_effects, statistics_table, test_combinations

__all__ = [
    "FollowUp",
    "InteractionTest",
    "RunTests",
    "Search",
    "Tested",
    "count_joint_carriers",
    "describe_combination",
    "follow_up",
    "gene_pair_table",
    "interaction_test",
    "joint_carriers",
    "named",
    "p_on_all_scales",
    "single_effects",
    "statistics_table",
    "test_combinations",
    "verdicts_of",
]
