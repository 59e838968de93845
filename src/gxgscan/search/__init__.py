"""The exhaustive search: planning it, running it in blocks, and ranking what it finds."""

from gxgscan.search.estimates import Estimate
from gxgscan.search.plan import SearchPlan, plan_interactions, plan_search
from gxgscan.search.ranking import Ranking
from gxgscan.search.running import run_search

__all__ = [
    "Estimate",
    "Ranking",
    "SearchPlan",
    "plan_interactions",
    "plan_search",
    "run_search",
]
