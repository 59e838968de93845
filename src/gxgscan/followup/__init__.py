"""Tests, verdicts and effect sizes that tell an interaction from main effects among a search's kept rows."""

from gxgscan.followup.effects import count_joint_carriers, describe_combination, joint_carriers
from gxgscan.followup.interaction import InteractionTest, interaction_test
from gxgscan.followup.kept_rows import FollowUp, follow_up

__all__ = [
    "FollowUp",
    "InteractionTest",
    "count_joint_carriers",
    "describe_combination",
    "follow_up",
    "interaction_test",
    "joint_carriers",
]
