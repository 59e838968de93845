"""From variants to the features that the search combines."""

from gxgscan.collapsing.burdens import burden_codes
from gxgscan.collapsing.features import join_features
from gxgscan.collapsing.genes import collapse, gene_variants

__all__ = ["burden_codes", "collapse", "gene_variants", "join_features"]
