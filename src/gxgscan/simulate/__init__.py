"""Data sets with known effects: the one simulator behind the demo, power studies and benchmarks."""

from gxgscan.simulate.catalogue import ENTROPY_MODELS, FORMS, GXGRARE_MODELS, get_model
from gxgscan.simulate.cohort import Cohort, demo_cohort, gene_cohort, snp_cohort
from gxgscan.simulate.models import (
    Carriers,
    GenePair,
    Kind,
    Model,
    Penetrance,
    Product,
)
from gxgscan.simulate.planting import plant
from gxgscan.simulate.sampling import Design

__all__ = [
    "ENTROPY_MODELS",
    "FORMS",
    "GXGRARE_MODELS",
    "Carriers",
    "Cohort",
    "Design",
    "GenePair",
    "Kind",
    "Model",
    "Penetrance",
    "Product",
    "demo_cohort",
    "gene_cohort",
    "get_model",
    "plant",
    "snp_cohort",
]
