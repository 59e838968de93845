"""Figures of a result. Each function draws on the axes given, or on new ones, and returns them.

Like the report, they leave out whatever would reveal the trait of a few people; see `plot.privacy`.
"""

from gxgscan.plot.cells import grid, risk
from gxgscan.plot.forest_plot import forest
from gxgscan.plot.genome import manhattan, partners, signal_map
from gxgscan.plot.overview import carriers, qc
from gxgscan.plot.pairs import gain, interaction_graph, mds, network
from gxgscan.plot.quantiles import qq
from gxgscan.plot.ranking import null_maxima, scree

__all__ = [
    "carriers",
    "forest",
    "gain",
    "grid",
    "interaction_graph",
    "manhattan",
    "mds",
    "network",
    "null_maxima",
    "partners",
    "qc",
    "qq",
    "risk",
    "scree",
    "signal_map",
]
