import numpy as np
import pandas as pd
import pytest

from gxgscan.features import collapse
from gxgscan.features.composition import FeatureVariants
from gxgscan.io.genotypes import read_genotypes
from gxgscan.qc import QcSettings
from tests.features.cohorts import burdens, open_cohort
from tests.features.test_collapse import RECORDS

RARE = {"max_maf": 0.2, "qc": QcSettings()}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bins": 3},
        {"scheme": "functional"},
        {"scheme": "effect", "bins": 3},
        {"scheme": "conservation", "conservation": "GERP", "cut_points": [0.15, 1]},
    ],
)
def test_a_gene_without_a_variant_is_what_excluding_the_variant_gives(tmp_path, options):
    genotypes, trait = open_cohort(tmp_path, RECORDS)
    features = collapse(genotypes, trait, **RARE, **options)
    parts = FeatureVariants(features)
    for row, name in enumerate(features.names):
        own = parts.variants(row)
        assert (parts.codes(row, own) == features.dense([row])[0]).all()
        for variant in own:
            place = ":".join(map(str, features.variants.loc[variant, ["chrom", "pos", "ref", "alt"]]))
            others = read_genotypes(genotypes.paths[0], exclude=[place], threads=1)
            expected = burdens(collapse(others, trait, **RARE, **options)).get(name, "0" * 8)
            assert "".join(map(str, parts.codes(row, own[own != variant]))) == expected


def test_nearby_reads_the_common_variants_that_the_search_left_out(tmp_path):
    genotypes, trait = open_cohort(tmp_path, RECORDS)
    chosen = read_genotypes(genotypes.paths[0], extract=["rs1", "rs2"], threads=1)
    features = collapse(chosen, trait, **RARE)
    regions = pd.DataFrame({"chrom": ["1", "2"], "start": [-50, 1], "end": [550, 10]})
    common = features.nearby(regions, features.samples)
    assert burdens(common) == {"rs5": "11111100"}
    assert common.table[["chrom", "start"]].to_numpy().tolist() == [["1", 500]]
    assert np.shape(features.nearby(regions[1:], features.samples[:6]).codes) == (0, 6)
