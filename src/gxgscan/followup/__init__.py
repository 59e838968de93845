"""Interaction, or only main effects? Tests, verdicts and effect sizes for a search's kept rows."""

from gxgscan.followup.interaction import InteractionTest, interaction_test
from gxgscan.followup.review import FollowUp, follow_up
from gxgscan.followup.verdicts import Evidence, MultipleTesting, verdict

__all__ = [
    "Evidence",
    "FollowUp",
    "InteractionTest",
    "MultipleTesting",
    "follow_up",
    "interaction_test",
    "verdict",
]
