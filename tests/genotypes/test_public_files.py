"""The public genotype files, against bcftools, plink2 and published counts."""

import numpy as np
import pandas as pd
import pytest

from gxgscan.errors import InputError
from gxgscan.io.genotypes import read_annotations, read_genotypes
from tests.genotypes.helpers import decoded, run, slow_copies, snps_of, variants_of

VCFS = [
    *("annotated/1kg_p3_ADH1B.vep.vcf.gz", "annotated/1kg_p3_SLC24A5.vep.vcf.gz"),
    *("annotated/mouse_exome.ann.vcf.gz", "annotated/view.filter.annovar.vcf"),
    *("sequencing/hail_exome_chr20.gatk.vcf.gz", "other_tools/saige/genotype_100markers.vcf.gz"),
    *(f"odd_vcf/bcftools_{name}.vcf" for name in ("concat.1.a", "fill-tags-hemi", "norm", "query.filter.12")),
    *(
        f"odd_vcf/specs_4.3_passed_{name}.vcf"
        for name in ("body_alt", "body_chrom", "body_samples", "ploidy_001")
    ),
    *("odd_vcf/specs_4.3_complexfile_passed_000.vcf", "odd_vcf/specs_4.1_passed_body_format.vcf"),
    "odd_vcf/htslib_formatmissing.vcf",
]


def assert_calls_equal(path, records):
    """`records` holds the position, the ALT column and the GT calls of each line."""
    sites, codes = decoded(path)
    alleles = [
        (int(pos), *each, calls) for pos, alt, *calls in records for each in enumerate(alt.split(","), 1)
    ]
    assert sites[["pos", "alt"]].tolist() == [(pos, alt) for pos, _, alt, _ in alleles]
    for (_, number, alt, calls), reason, row in zip(alleles, sites["dropped"], codes, strict=True):
        if reason:
            assert alt in ("*", ".", "<*>") or set(calls) == {"."}
        else:
            copies = {call: slow_copies(call, number) for call in set(calls)}
            assert row.tolist() == [copies[call] for call in calls]


@pytest.mark.parametrize("name", VCFS)
def test_every_call_equals_bcftools(public_data, name):
    lines = run("bcftools", "query", "-u", "-f", r"%POS\t%ALT[\t%GT]\n", public_data / name).splitlines()
    assert_calls_equal(public_data / name, [line.split("\t") for line in lines])


def test_leading_phase_marks_which_bcftools_1_16_cannot_read(public_data):
    path = public_data / "odd_vcf/htslib_vcf44_1.vcf"
    lines = [line.split("\t") for line in path.read_text().splitlines() if not line.startswith("#")]
    assert_calls_equal(path, [[cells[1], cells[4], *cells[9:]] for cells in lines])


def test_allele_counts_equal_the_published_ones(public_data):
    folder = public_data / "sequencing"
    found = variants_of([folder / f"1kg_p3_chr22_part{part}.vcf.gz" for part in (1, 2)])
    names = ["chrom", "pos", "id", "ref", "alt", "an", "ac", "af"]
    published = pd.read_csv(folder / "1kg_p3_chr22.frq.gz", sep="\t", names=names)
    assert found.counts["variants_read"] == len(published) == 32_873
    varying = published.query("0 < ac < an")
    table = found.table
    assert (
        table[["pos", "ref", "alt"]].to_numpy().tolist() == varying[["pos", "ref", "alt"]].to_numpy().tolist()
    )
    assert (2 * table["n_called"]).tolist() == varying["an"].tolist()
    minor = found.minor_counts.astype(int).sum(axis=1)
    assert np.where(table["minor_is_ref"], 5008 - minor, minor).tolist() == varying["ac"].tolist()


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("regenie/example.bed", "--bfile regenie/example"),
        ("regenie/example.pgen", "--pfile regenie/example"),
        ("regenie/example.bgen", "--bgen regenie/example.bgen ref-last"),
        ("regenie/example_3chr.bed", "--bfile regenie/example_3chr"),
        ("regenie/example_3chr_masks.bed", "--bfile regenie/example_3chr_masks"),
        ("regenie/example_3chr.bgen", "--bfile regenie/example_3chr"),
        ("regenie/example_3chr_zstd.bgen", "--bfile regenie/example_3chr"),
        ("saige/genotype_100markers.bed", "--bfile saige/genotype_100markers"),
        ("saige/dosage_10markers.vcf.gz", "--vcf saige/dosage_10markers.vcf.gz dosage=DS"),
        ("plink/toy.ped", "--pedmap plink/toy"),
    ],
)
def test_genotype_counts_equal_plink2(public_data, tmp_path, name, command):
    folder = public_data / "other_tools"
    run("plink2", *command.split(), "--geno-counts", "--out", tmp_path / "a", cwd=folder)
    expected = pd.read_csv(tmp_path / "a.gcount", sep="\t", dtype={"ID": str, "ALT": str})
    sample = folder / "regenie/example_3chr.sample" if "zstd" in name else None
    sites, codes = decoded(folder / name, sample=sample)
    assert sites["id"].tolist() == expected["ID"].tolist()
    assert sites["alt"].tolist() == expected["ALT"].tolist()
    columns = ["HOM_REF_CT", "HET_REF_ALT_CTS", "TWO_ALT_GENO_CTS", "MISSING_CT"]
    for copies, column in zip((0, 1, 2, -1), columns, strict=True):
        assert (codes == copies).sum(axis=1).tolist() == expected[column].tolist()


@pytest.mark.parametrize("name", ["MDR-SampleData.txt", "gametes_binary.tsv.gz", "gametes_continuous.tsv.gz"])
def test_numeric_tables_equal_pandas(public_data, name):
    expected = pd.read_csv(public_data / "case_control" / name, sep="\t").iloc[:, :-1]
    features = snps_of(public_data / "case_control" / name)
    assert features.names == list(expected.columns)
    assert np.array_equal(features.codes, expected.to_numpy().T)


def test_a_table_of_letters_equals_pandas(public_data):
    path = public_data / "case_control/snpassoc_asthma.tsv"
    table, features = pd.read_csv(path, sep="\t"), snps_of(path)
    assert len(features) == 51
    for name, minor, row in zip(
        features.names, features.variants["minor_allele"], features.codes, strict=True
    ):
        assert row.tolist() == table[name].str.count(minor).fillna(-1).tolist()


@pytest.mark.parametrize("name", ["sites.ann_csq.vcf.gz", "sites.eff_csq.vcf.gz", "bcftools_split-vep.4.vcf"])
def test_sites_only_files_give_genes_but_no_genotypes(public_data, name):
    with pytest.raises(InputError, match="holds no samples"):
        read_genotypes(public_data / "annotated" / name)
    genes = set(read_annotations(public_data / "annotated" / name)["gene"])
    assert "WASH7P" in genes or {"SAMD11", "OR4F5"} <= genes


def test_a_bgen_without_ids_asks_for_its_sample_file(public_data):
    with pytest.raises(InputError, match="`sample`"):
        read_genotypes(public_data / "other_tools/regenie/example_3chr_zstd.bgen")


@pytest.mark.parametrize("name", ["1kg_p3_ADH1B.vep.vcf.gz", "1kg_p3_SLC24A5.vep.vcf.gz"])
def test_vep_genes_and_impacts_equal_split_vep(public_data, name):
    path = public_data / "annotated" / name
    fields = r"%POS\t%ALT\t%Allele\t%SYMBOL\t%Consequence\t%IMPACT\n"
    lines = [
        line.split("\t") for line in run("bcftools", "+split-vep", "-d", "-f", fields, path).splitlines()
    ]
    order, expected = ["HIGH", "MODERATE", "LOW", "MODIFIER"], {}
    for pos, alts, allele, gene, terms, impact in lines:
        if gene != "." and "stream" not in terms:
            alts = alts.split(",")
            trimmed = [alt[1:] or "-" for alt in alts]
            named = {each[2] for each in lines if each[0] == pos and each[1].split(",") == alts}
            key = (int(pos), alts[(trimmed if named <= set(trimmed) else alts).index(allele)], gene)
            expected[key] = min(impact, expected.get(key, impact), key=order.index)
    found = read_annotations(path)
    assert found.set_index(["pos", "alt", "gene"])["impact"].to_dict() == expected
