from itertools import combinations

import numpy as np
import pytest

import gxgscan as gx
from gxgscan.errors import InputError, LimitError
from gxgscan.features import pathways
from gxgscan.features.composition import FeatureVariants, cut_points_of
from gxgscan.features.pathways import pair_pathways, tertile_cut_points
from gxgscan.features.targets import find_targets
from gxgscan.settings import SearchSettings
from tests.features.cohorts import open_cohort

SETS = {"P": "ABCD", "Q": "DEF", "R": "GH"}
GMT = "".join(
    f"{name}\tabout it\t" + "\t".join([*genes.lower(), "ABSENT"]) + "\n" for name, genes in SETS.items()
)
N_SAMPLES = 600


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Genes A to I have two variants each, and B and I also share one."""
    folder, rng = tmp_path_factory.mktemp("pathways"), np.random.default_rng(1)
    owners = [*((gene, impact) for gene in "ABCDEFGHI" for impact in ("HIGH", "MODERATE")), ("B&I", "HIGH")]
    records = [
        f"1 {at + 1} v{at} A G ANN=G|missense_variant|{impact}|{gene}| "
        + "".join(map(str, rng.binomial(1, 0.12, N_SAMPLES)))
        for at, (gene, impact) in enumerate(owners)
    ]
    genotypes, trait = open_cohort(folder, records)

    def collapse(text=GMT, **options):
        (folder / "sets.gmt").write_text(text)
        return gx.collapse(genotypes, trait, max_maf=0.2, pathways=folder / "sets.gmt", **options)

    return collapse


def paired(features, **targets):
    return pair_pathways(*find_targets(features, SearchSettings(**targets)))


def genes_of_pairs(features):
    genes = features.table["genes"].fillna(features.table["feature"]).str.replace(",", "")
    return sorted(tuple(sorted(genes[pair])) for pair in features.pairs)


def test_pairs_share_no_gene_and_none_is_lost(cohort):
    related = {"B": "BI", "I": "BI"}
    expected = [
        tuple(sorted([gene, "".join(each for each in genes if each not in related.get(gene, gene))]))
        for gene in "ABCDEFGHI"
        for genes in SETS.values()
    ]
    expected += [pair for pair in combinations(SETS.values(), 2) if not set(pair[0]) & set(pair[1])]
    assert genes_of_pairs(paired(cohort())) == sorted(expected)


def test_a_burden_is_the_binned_number_of_genes_carried(cohort):
    features = paired(cohort(bins=3))
    codes, parts = (
        dict(zip(features.names, features.dense(slice(None)), strict=True)),
        FeatureVariants(features),
    )
    assert "P_without_A" in codes
    for row in features.table.query("kind == 'pathway'").itertuples():
        n_genes = sum(codes[gene] > 0 for gene in row.genes.split(","))
        expected = sum(n_genes >= cut for cut in cut_points_of(row.cut_points))
        assert (codes[row.feature] == expected).all()
        assert (parts.codes(row.Index, parts.variants(row.Index)) == expected).all()
        assert len(features.levels[row.feature]) == expected.max() + 1


@pytest.mark.parametrize(("mean", "cuts"), [(0.0, [1]), (0.05, [1]), (1.2, [1, 2]), (10, [9, 12])])
def test_bins_suit_the_carrier_rate(mean, cuts):
    assert tertile_cut_points(np.random.default_rng(0).poisson(mean, 20_000)) == cuts


def test_under_one_anchor_a_pathway_keeps_its_name(cohort):
    features = paired(cohort(), anchor="D")
    assert features.names[9:] == ["P", "Q", "R"]
    assert genes_of_pairs(features) == [("ABC", "D"), ("D", "EF"), ("D", "GH")]


def test_a_gene_is_taken_out_under_every_mask(cohort):
    features = paired(cohort(mask="HIGH,MODERATE"), between=("G", "R"))
    assert genes_of_pairs(features) == [
        (f"G.{a}", f"H.{b}") for a in ("HIGH", "MODERATE") for b in ("HIGH", "MODERATE")
    ]


@pytest.mark.parametrize(
    "text",
    [
        GMT.replace("about it", ""),
        GMT.replace("about it\t", ""),
        GMT.replace("\t", ",").replace("\n", ",,\r\n\r\n"),
        "".join(f"{name}\t{gene}\n" for name, genes in SETS.items() for gene in genes),
    ],
)
def test_other_layouts_give_the_same_sets(cohort, text):
    assert cohort(text).table.equals(cohort().table)


@pytest.mark.parametrize(
    ("text", "targets", "message"),
    [
        ("", {}, "holds no gene set"),
        ("P\tna\t7157\t3949\n", {}, "It lists 7157, 3949, and the genes are named like A"),
        (GMT + GMT, {}, "line 4 repeats the name P"),
        ("A\tna\tB\tC\n", {}, "has a set called A"),
        (GMT, {"orders": 3}, "searched in pairs"),
        (GMT, {"combinations": [("P", "Q")]}, "shares its genes"),
    ],
)
def test_bad_pathways_are_refused(cohort, text, targets, message):
    with pytest.raises(InputError, match=message):
        paired(cohort(text), **targets)


@pytest.mark.parametrize("limit", ["MAX_PAIRS", "MAX_CARRIERS"])
def test_too_large_a_search_is_refused(cohort, monkeypatch, limit):
    monkeypatch.setattr(pathways, limit, 20)
    with pytest.raises(LimitError, match="`anchor`"):
        paired(cohort())
