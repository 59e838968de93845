"""Each search and input option gives the same tables on the command line as in Python."""

import inspect
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import gxgscan as gx
from gxgscan import settings
from gxgscan.cli.groups import option_name
from gxgscan.simulate import gene_cohort, snp_cohort
from tests.cli.running import succeed

QUICK = {"n_permutations": 20, "folds": 2, "top": 12}
SNPS = [
    {"order": "1-3", "score": "ba", "seed": 7},
    {"n_permutations": 0, "folds": 0, "top": 3, "follow_up": False},
    {"pointwise": 30},
    {"structure": False, "kinship": "relatives.kin0", "loco": "step1.loco"},
    {"structure": "genes/genotypes.vcf.gz", "genes": "regions.bed"},
    {"alpha": 0.2, "scale": "risk", "null": "complete"},
    {"screen": 5},
    {"condition": ["snps.txt", "snp07,SNP08"], "covariates": "age", "exposure": "smoking"},
    {"anchor": "snp01,Snp02"},
    {"anchor": "snps.txt"},
    {"between": ("snps.txt", "SNP07,snp08")},
    {"combinations": "pairs.txt"},
    {"exposure": "smoking"},
    {"fold_column": "fold", "folds": 3},
    {"covariates": "age", "categorical": "centre"},
    {"covar": "covariates.tsv"},
    {"trait": "age", "event": "disease"},
    {"anchor": "snp01,Snp02", "exposure": "smoking"},
    {"trait": "status", "case": "ill"},
    {"trait": "disease", "trait_type": "quantitative"},
    {"pheno": "named.tsv", "id_column": "who"},
    {"keep": "people.txt", "exclude": "snps.txt"},
    {"remove": "people.txt", "extract": "snps.txt"},
    {"remove": ["people.txt", "others.txt"], "exclude": ["snps.txt", "more.txt"]},
    {"keep": ["people.txt", "others.txt"], "extract": ["snps.txt", "more.txt"]},
    {"covar": ["covariates.tsv", "centres.tsv"], "exposure": "smoking", "chr": ["1-5", "7"]},
    {"chr": "1-9", "not_chr": "2", "snps_only": True},
    {"regions": "regions.bed", "chr_set": 29, "update_sex": "sexes.txt"},
    {"geno": 0.012, "mind": 0.1, "maf": 0.15, "mac": 9, "keep_filtered": True},
    {"hwe": 0.2, "hwe_midp": True, "test_missing": 0.2},
]
GENES = [
    {"bins": 3, "max_maf": 0.008},
    {"scheme": "effect", "exposure": "smoking"},
    {"scheme": "functional", "classes": "MODERATE"},
    {"scheme": "conservation", "conservation": "CONS", "threshold": 0.5},
    {"scheme": "conservation", "conservation": "scores.tsv", "score_column": "score", "cut_points": "0.5,1"},
    {"condition": "GENE1"},
    {"within_gene": True, "subsets": "variants"},
    {"genes": "groups.tsv", "min_match": 0.2},
    {"genes": ["x.annotations", "x.setlist", "x.masks"], "scheme": "functional", "mask": "M1"},
    {"genes": ["x.annotations", "x.masks"], "mask": "M1,M2", "max_maf": "0.01,singleton", "anchor": "gene1"},
    {"pathways": "sets.gmt", "where": "CONS > 0.2"},
    {"common_snps": "snps/genotypes.bed", "common_maf": 0.2, "common_extract": "snps.txt"},
]
DOSAGES = [{"hard_call_threshold": 0.3, "bgen_ref": "first", "sample": "example_3chr.sample"}]
QUALITIES = {"min_gq": 10, "min_dp": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Both kinds of genotypes of 800 people, of whom 203 lack the exposure and 9 a fold."""
    folder, rng = tmp_path_factory.mktemp("both"), np.random.default_rng(0)
    snps, genes = snp_cohort(800, 12, pair=5, missing=0.01), gene_cohort(800, 6, carrier_rates=(0.1, 0.2))
    snps.write(folder / "snps")
    genes.write(folder / "genes")
    ids, ill = snps.trait.samples, snps.trait.values.astype(int)
    people = pd.DataFrame({"IID": ids, "disease": ill, "status": np.where(ill, "ill", "well")})
    people = people.assign(age=rng.integers(20, 80, 800), centre=rng.integers(1, 4, 800))
    people["smoking"] = pd.Series(rng.choice(["no", "yes"], 800)).mask(rng.permutation(800) < 203)
    people["fold"] = pd.Series(rng.integers(3, size=800)).mask(rng.permutation(800) < 9)
    variants = genes.variants.rename(columns={"feature": "gene"}).assign(
        variant=lambda v: v[["chrom", "pos", "ref", "alt"]].astype(str).agg(":".join, axis=1)
    )
    tables = {
        "people.tsv": people,
        "named.tsv": people.rename(columns={"IID": "who"}).iloc[:, ::-1],
        "covariates.tsv": people[["IID", "age"]],
        "centres.tsv": people[["IID", "centre"]],
        "groups.tsv": variants[["gene", "variant"]],
        "scores.tsv": variants[["chrom", "pos"]].assign(other=0.0, score=variants["conservation"]),
    }
    for name, table in tables.items():
        table.to_csv(folder / name, sep="\t", index=False)
    by_gene = variants.groupby("gene")["variant"].agg(",".join)
    lists = {
        "snps.txt": ["SNP01", "SNP02", "SNP03", "SNP04"],
        "pairs.txt": ["SNP01 snp05", "SNP02 SNP03 SNP09"],
        "people.txt": ids[:500],
        "others.txt": ids[450:550],
        "more.txt": ["SNP04", "SNP05"],
        "sexes.txt": [f"{name} {name} {1 + number % 2}" for number, name in enumerate(ids)],
        "regions.bed": [f"{chrom}\t0\t250000000" for chrom in range(1, 12)],
        "x.annotations": [
            f"{v.variant} {v.gene} {['LoF', 'other'][v.pos % 2]}" for v in variants.itertuples()
        ],
        "x.setlist": [f"{gene} 1 1 {members}" for gene, members in by_gene.items()],
        "sets.gmt": ["P1\tna\tGENE1\tGENE2\tGENE3", "P2\tna\tGENE3\tGENE4"],
        "relatives.kin0": [
            "#IID1 IID2 KINSHIP",
            *(f"{a} {b} 0.25" for a, b in zip(ids[:100], ids[100:200], strict=True)),
        ],
        "step1.loco": [
            " ".join(["FID_IID", *(f"{name}_{name}" for name in ids)]),
            *(" ".join(map(str, [chrom, *rng.normal(0, 0.1, 800)])) for chrom in range(1, 24)),
        ],
        "x.masks": ["M1 LoF", "M2 LoF,other"],
    }
    for name, lines in lists.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    return folder


def as_options(keywords):
    for keyword, value in keywords.items():
        option = option_name(keyword)
        if isinstance(value, bool):
            yield f"--{option}" if value else f"--no-{option}"
        else:
            for each in value if isinstance(value, list) else [value]:
                yield from [f"--{option}", *(each if isinstance(each, tuple) else [each])]


def in_python(command, path, given):
    def taken_by(function):
        return {name: given.pop(name) for name in inspect.signature(function).parameters if name in given}

    pheno, genotypes = given.pop("pheno"), gx.read_genotypes(path, **taken_by(gx.read_genotypes))
    trait, qc = gx.read_trait(pheno, **taken_by(gx.read_trait)), taken_by(gx.QcSettings)
    if command == "snps":
        features = gx.snp_features(
            genotypes, trait, qc=gx.QcSettings.for_snps(**qc), **taken_by(gx.snp_features)
        )
    else:
        features = gx.collapse(genotypes, trait, qc=gx.QcSettings.for_genes(**qc), **taken_by(gx.collapse))
    if "common_snps" in given:
        array = gx.read_genotypes(given.pop("common_snps"), extract=given.pop("common_extract"))
        snps = gx.snp_features(array, trait, qc=gx.QcSettings.for_snps(maf=given.pop("common_maf")))
        features, given["between"] = gx.join_features(features, snps), (features.names, snps.names)
    for option, keyword in [("exposure", "exposure"), ("fold_column", "folds")]:
        if option in given:
            given[keyword] = gx.read_column(pheno, given.pop(option))
    return gx.scan(features, trait, **given)


def assert_same_tables(command, path, options, out):
    succeed(command, path, *as_options(options), "--no-report", "--out", out / "command")
    result = in_python(command, path, dict(options))
    result.save(out / "python")
    tables = sorted((out / "command").glob("*.tsv"))
    assert len(tables) >= 8
    for table in tables:
        assert (out / "python" / table.name).read_text() == table.read_text(), table.name
    return result


@pytest.mark.parametrize("options", SNPS + GENES, ids=",".join)
def test_the_tables_are_the_same(options, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    command, path = ("snps", "snps/genotypes.bed") if options in SNPS else ("genes", "genes/genotypes.vcf.gz")
    result = assert_same_tables(
        command, path, QUICK | {"pheno": "people.tsv", "trait": "disease"} | options, tmp_path
    )
    assert "exposure" not in options or result.run["counts"]["samples"] == 597


@pytest.mark.parametrize("options", DOSAGES, ids=",".join)
def test_the_tables_are_the_same_for_dosages(options, public_data, tmp_path, monkeypatch):
    monkeypatch.chdir(public_data / "other_tools/regenie")
    trait = {"pheno": "phenotype_bin.txt", "trait": "Y1", "chr": "1"}
    assert_same_tables("snps", "example_3chr.bgen", QUICK | trait | options, tmp_path)


def test_the_tables_are_the_same_for_limits_on_calls(folder, tmp_path):
    rng, ids = np.random.default_rng(1), (folder / "people.txt").read_text().split()
    lines = ["##fileformat=VCFv4.2", "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT " + " ".join(ids)]
    lines[1:1] = [f'##FORMAT=<ID={name},Number=1,Type=Integer,Description="">' for name in ("GQ", "DP")]
    alleles, gq, dp = (rng.integers(most, size=(4, 500)) for most in (2, 100, 30))
    for row in range(4):
        calls = map("0/{}:{}:{}".format, alleles[row], gq[row], dp[row])
        lines.append(f"1 {row + 1} rs{row} A G . . . GT:GQ:DP " + " ".join(calls))
    (tmp_path / "calls.vcf").write_text("\n".join(lines).replace(" ", "\t") + "\n")
    trait = {"pheno": folder / "people.tsv", "trait": "disease"}
    result = assert_same_tables("snps", tmp_path / "calls.vcf", QUICK | trait | QUALITIES, tmp_path)
    assert list(result.features["n"]) == list(((gq >= 10) & (dp >= 3)).sum(axis=1))


def test_the_tables_are_the_same_for_a_table_with_a_map(folder, tmp_path):
    snps = gx.snp_features(
        gx.read_genotypes(folder / "snps/genotypes.bed"), gx.read_trait(folder / "people.tsv", "disease")
    )
    pd.DataFrame(snps.codes.T, snps.samples.rename("IID"), snps.names).to_csv(tmp_path / "table.csv")
    options = {"pheno": folder / "people.tsv", "trait": "disease", "map": folder / "snps/genotypes.bim"}
    result = assert_same_tables("snps", tmp_path / "table.csv", QUICK | options, tmp_path)
    assert result.features["start"].tolist() == snps.table["start"].tolist()


def test_every_setting_is_compared():
    compared = {
        option_name(keyword)
        for options in [*SNPS, *GENES, *DOSAGES, QUALITIES, ["map"]]
        for keyword in options
    }
    kinds = ["Trait", "Genotype", "Qc", "Collapse", "CommonSnp", "Snp", "Structure", "Search"]
    declared = [each.name for kind in kinds for each in fields(getattr(settings, f"{kind}Settings"))]
    declared.remove("given")
    assert set(map(option_name, declared)) == compared
