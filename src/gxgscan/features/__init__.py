"""From variants to the features that the search combines."""

from gxgscan.features.burdens import burden_codes, join_features
from gxgscan.features.genes import collapse, gene_variants

__all__ = ["burden_codes", "collapse", "gene_variants", "join_features"]
