import pytest

from gxgscan.errors import InputError
from gxgscan.features.snps import snp_features
from tests.features.cohorts import burdens, open_cohort
from tests.features.test_collapse import RECORDS


def test_snps_are_labelled_with_every_gene_that_holds_them(tmp_path):
    genotypes, trait = open_cohort(tmp_path, RECORDS)
    (tmp_path / "a.glist").write_text("1 150 350 Z\n1 100 200 Y\n2 100 100 X\n")
    labelled = snp_features(genotypes, trait, genes=tmp_path / "a.glist")
    assert labelled.table["gene"].fillna("").tolist() == ["Y", "Y,Z", "Z", "Z", "", "", "", "X"]
    assert burdens(labelled) == burdens(snp_features(genotypes, trait))
    own = snp_features(genotypes, trait, genes=genotypes.paths[0]).table["gene"]
    assert own.fillna("").tolist() == ["A", "A,B", "B", "B", "B", "A", "", "C"]


def test_where_chooses_snps_in_and_outside_genes(tmp_path):
    genotypes, trait = open_cohort(tmp_path, RECORDS)
    every = burdens(snp_features(genotypes, trait))
    chosen = snp_features(genotypes, trait, where="GERP > 0.5 or impact == missing")
    assert burdens(chosen) == {name: every[name] for name in ["rs1", "1:300:GAA:G", "rs6", "2:100:A:T"]}
    assert chosen.excluded["reason"].tolist() == ["does not pass --where"] * 4


def test_genes_that_hold_no_snp_are_refused(tmp_path):
    genotypes, trait = open_cohort(tmp_path, RECORDS)
    (tmp_path / "a.glist").write_text("1 9000 9500 Z\n")
    with pytest.raises(InputError, match="matches 0 of the genotypes' 8 variants"):
        snp_features(genotypes, trait, genes=tmp_path / "a.glist")
