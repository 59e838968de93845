"""From variants to the features that the search combines."""

from gxgscan.features.burdens import burden_codes
from gxgscan.features.genes import collapse, gene_variants
from gxgscan.features.joining import join_features

__all__ = ["burden_codes", "collapse", "gene_variants", "join_features"]
