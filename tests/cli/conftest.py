import pytest

from gxgscan.simulate import gene_cohort, snp_cohort
from tests.cli.running import Written


@pytest.fixture(scope="session")
def exome(tmp_path_factory):
    """Forty genes with one planted pair and one hub."""
    cohort = gene_cohort(1200, 40, seed=3, pair=12, hub=4, carrier_rates=(0.03, 0.2), covariates=2)
    return Written.of(cohort, tmp_path_factory.mktemp("exome"))


@pytest.fixture(scope="session")
def array(tmp_path_factory):
    """Thirty common SNPs with one planted pair, on samples with the same IDs as the exome's first 1,000."""
    cohort = snp_cohort(1000, 30, seed=4, pair=6, covariates=2, missing=0.01)
    return Written.of(cohort, tmp_path_factory.mktemp("array"))
