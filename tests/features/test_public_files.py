"""Other programs' own example files."""

import gzip

import numpy as np
import pandas as pd
import pybigtools
import pytest

from gxgscan.features import collapse
from gxgscan.io.conservation import read_scores
from gxgscan.io.genes import read_gene_files
from gxgscan.io.genotypes import read_genotypes
from gxgscan.io.genotypes.table import read_genotype_table
from gxgscan.io.traits import read_trait
from gxgscan.qc import QcSettings


@pytest.mark.parametrize("annotation", ["annotations", "annotationsV2"])
@pytest.mark.parametrize(("row", "gene", "mask"), [(0, "SET1", "M1"), (1, "SET2", "M2")])
def test_burdens_equal_regenies_masks(public_data, annotation, row, gene, mask):
    folder = public_data / "other_tools/regenie"
    features = collapse(
        read_genotypes(folder / "example_3chr.bed"),
        read_trait(folder / "phenotype_bin.txt", "Y1"),
        genes=[folder / f"example_3chr.{name}" for name in (annotation, "setlist", "masks")],
        scheme="functional",
        mask=mask,
        max_maf=0.2,
        qc=QcSettings(),
    )
    packed = np.fromfile(folder / "example_3chr_masks.bed", np.uint8)[3:].reshape(2, -1)
    calls = (packed[row, :, None] >> np.array([0, 2, 4, 6]) & 3).ravel()
    assert features.dense([features.names.index(gene)])[0].tolist() == (calls != 3).tolist()


@pytest.mark.parametrize("name", ["chrposa1a2", "chrposa1a2_withWeights", "snpid"])
def test_saiges_group_files(public_data, name):
    folder = public_data / "other_tools/saige"
    trait = read_trait(next(folder.glob("pheno_*")), "y_binary", covariates=["x1", "x2"])
    options = {"genes": folder / f"group_new_{name}.txt", "bins": 3, "qc": QcSettings()}
    formats = [read_genotypes(folder / f"genotype_100markers.{suffix}") for suffix in ("bed", "vcf.gz")]
    from_bed, from_vcf = (collapse(genotypes, trait, **options) for genotypes in formats)
    assert from_bed.names == from_vcf.names == ["GENE1", "GENE2"]
    assert from_bed.counts["gene_file_variants_found"] == 100
    assert (from_bed.codes != from_vcf.codes).nnz == 0


def test_epacts_groups_equal_a_plain_count(public_data):
    folder = public_data / "sequencing"
    vcf, groups = folder / "1kg_p3_chr22_part1.vcf.gz", folder / "1kg_p3_chr22.groups.epacts.tab.gz"
    with gzip.open(groups, "rt") as file:
        listed = {cells[0]: cells[4:] for cells in map(str.split, file)}
    wanted, rare = set().union(*listed.values()), {}
    with gzip.open(vcf, "rt") as file:
        for cells in (line.split("\t", 9) for line in file if line[0] != "#"):
            if (name := "{0}:{1}_{3}/{4}".format(*cells)) in wanted:
                alleles = np.frombuffer(cells[9].encode(), np.uint8)[::2] - ord("0")
                minor = alleles if alleles.mean() < 0.5 else 1 - alleles
                rare |= {name: minor.reshape(-1, 2).sum(axis=1)} if 0 < minor.mean() < 0.01 else {}
    expected = {
        gene: np.minimum(sum(rare[name] for name in set(names) & set(rare)), 2).tolist()
        for gene, names in listed.items()
        if set(names) & set(rare)
    }
    trait = read_trait(folder / "1kg_p3_panel.tsv", "gender", case="male")
    features = collapse(read_genotypes(vcf), trait, genes=groups, bins=3, qc=QcSettings())
    assert dict(zip(features.names, features.codes.toarray().tolist(), strict=True)) == expected


@pytest.mark.parametrize(
    ("name", "n_regions", "first"),
    [
        ("glist-hg19", 26292, ["A1BG", "19", 58858171, 58864865]),
        ("hg19_refFlat.chr4_15_20_22.txt.gz", 4883, ["SCARF2", "chr22", 20778874, 20792146]),
        ("SLC24A5.bed", 1, ["SLC24A5", "15", 48413170, 48434869]),
        ("ENST00000256452.gff", 1, ["IL5RA", "3", 21, 57085]),
    ],
)
def test_region_files(public_data, name, n_regions, first):
    regions = read_gene_files(public_data / "genes" / name).regions
    assert (len(regions), list(regions[0])) == (n_regions, first)


def test_gerp_scores(public_data):
    path = public_data / "genes/gerp.bw"
    with pybigtools.open(str(path)) as file:
        records = [
            (chrom[3:], end, score) for chrom in file.chroms() for _, end, score in file.records(chrom)
        ]
    variants = pd.DataFrame(records, columns=["chrom", "pos", "score"])
    assert len(variants) > 500
    assert read_scores(path, variants.assign(ref="A", alt="G")).tolist() == variants["score"].tolist()


@pytest.mark.parametrize("name", ["MDR-SampleData.txt", "gametes_binary.tsv.gz", "gametes_continuous.tsv.gz"])
def test_numeric_genotype_tables(public_data, name):
    path = public_data / "case_control" / name
    expected = pd.read_csv(path, sep="\t")
    assert read_genotype_table(path).codes.T.tolist() == expected.iloc[:, :-1].to_numpy().tolist()
    assert read_trait(read_genotypes(path)).values.tolist() == pytest.approx(expected.iloc[:, -1].tolist())


def test_the_asthma_study(public_data):
    path = public_data / "case_control/snpassoc_asthma.tsv"
    table, expected = read_genotype_table(path), pd.read_csv(path, sep="\t")
    assert table.names == list(expected.columns[6:])
    for name, (_, alt), codes in zip(table.names, table.alleles, table.codes, strict=True):
        assert codes.tolist() == expected[name].str.count(alt).fillna(-1).tolist()
    trait = read_trait(read_genotypes(path), covariates=list(expected.columns[:5]))
    assert trait.values.tolist() == expected.iloc[:, :6].dropna()["casecontrol"].tolist()


@pytest.mark.parametrize("name", ["phenotype.txt", "phenotype_bin.txt", "phenotype_bin_wNA.txt"])
@pytest.mark.parametrize("covar", ["covariates.txt", "covariates_wBin.txt"])
def test_regenies_traits(public_data, name, covar):
    folder = public_data / "other_tools/regenie"
    traits, covariates = (pd.read_csv(folder / each, sep=r"\s+") for each in (name, covar))
    expected = traits.merge(covariates).dropna(subset="Y1")
    trait = read_trait(folder / name, "Y1", covar=folder / covar)
    assert trait.values.tolist() == pytest.approx(expected["Y1"].tolist())
    pd.testing.assert_frame_equal(
        trait.covariates, expected[covariates.columns[2:]].reset_index(drop=True), check_dtype=False
    )
