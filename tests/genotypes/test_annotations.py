import numpy as np
import pytest

from gxgscan.errors import InputError
from gxgscan.io.genotypes import read_annotations, read_genotypes
from gxgscan.io.genotypes.store import save_variants
from tests.genotypes.helpers import as_bcf, record, run, variants_of, write_vcf


def declare(name, description="", number=".", kind="String"):
    return f'##INFO=<ID={name},Number={number},Type={kind},Description="{description}">'


ANN = [
    declare("ANN", "Functional annotations: 'Allele | Annotation | Annotation_Impact | Gene_Name | Gene_ID'")
]
CSQ = [declare("CSQ", "Consequence annotations from Ensembl VEP. Format: Gene|SYMBOL|Allele|Consequence")]
NUMBERED = [declare("CSQ", "Format: Consequence|SYMBOL|ALLELE_NUM")]
EFF = [
    declare("EFF", "Format: 'Effect ( Effect_Impact | Codon_Change| Gene_Name | Genotype [ | ERRORS ] )' ")
]
BCSQ = [declare("BCSQ", "Haplotype-aware consequence annotation from BCFtools/csq")]
ANNOVAR = [
    *(declare(f"{name}.refGene") for name in ("Func", "Gene", "ExonicFunc", "AAChange")),
    *(declare("ANNOVAR_DATE"), declare("ALLELE_END", number=0, kind="Flag")),
]


def annovar(*alleles):
    fields = "ANNOVAR_DATE=2020;Func.refGene={};Gene.refGene={};ExonicFunc.refGene={};ALLELE_END"
    return ";".join(fields.format(*allele) for allele in alleles)


STOP, SILENT = ("stop_gained", "HIGH"), ("synonymous_variant", "LOW")
TWO_ALLELES = [
    (ANN, "ANN=T|synonymous_variant|LOW|G1|E1,C|stop_gained|HIGH|G1|E1"),
    (CSQ, "CSQ=E1|G1|T|synonymous_variant,E1|G1|C|stop_gained"),
    (NUMBERED, "CSQ=synonymous_variant|G1|2,stop_gained|G1|1"),
    (EFF, "EFF=SYNONYMOUS_CODING(LOW|a/t|G1|2),STOP_GAINED(HIGH|a/c|G1|1)"),
    (
        BCSQ,
        "BCSQ=synonymous|G1|T1|protein_coding|+|2C|100A>T,*stop_gained|G1|T1|protein_coding|+|2*|100A>C,@99",
    ),
    (ANNOVAR, annovar(("exonic", "G1", "stopgain"), ("exonic", "G1", "synonymous_SNV"))),
]


def annotated(tmp_path, header, info, **site):
    return write_vcf(
        tmp_path / "a.vcf", [record("0/1 0/2 0/0", **{"alt": "C,T", **site}, info=info)], header=header
    )


def genes_of(path):
    return [tuple(row) for row in read_annotations(path)[["alt", "gene", "consequence", "impact"]].to_numpy()]


@pytest.mark.parametrize(("header", "info"), TWO_ALLELES)
def test_annotation_is_per_allele(tmp_path, header, info):
    vcf = annotated(tmp_path, header, info)
    assert genes_of(vcf) == genes_of(as_bcf(vcf)) == [("C", "G1", *STOP), ("T", "G1", *SILENT)]
    assert variants_of(vcf).annotations.to_numpy().tolist() == [[0, "G1", *STOP], [1, "G1", *SILENT]]


@pytest.mark.parametrize(
    ("header", "info", "site"),
    [
        *((header, info, {}) for header, info in TWO_ALLELES if header in (ANN, CSQ, BCSQ)),
        (CSQ, "CSQ=E|G1|CC|stop_gained,E|G1|-|synonymous_variant", {"ref": "AC", "alt": "ACC,A"}),
        (CSQ, "CSQ=E|G1|A|stop_gained,E|G1|AA|synonymous_variant", {"ref": "A", "alt": "AA,AAA"}),
        (CSQ, "CSQ=E|G1|AT|stop_gained,E|G1|T|synonymous_variant", {"ref": "A", "alt": "AT,T"}),
        (ANN, "ANN=AA|stop_gained|HIGH|G1|E,A|synonymous_variant|LOW|G1|E", {"ref": "AAA", "alt": "AA,A"}),
    ],
)
def test_a_record_split_after_annotation_gives_the_same_genes(tmp_path, header, info, site):
    vcf = annotated(tmp_path, header, info, **site)
    run("bcftools", "norm", "-m-", "-o", tmp_path / "split.vcf", vcf)
    first, second = site.get("alt", "C,T").split(",")
    assert (
        genes_of(vcf) == genes_of(tmp_path / "split.vcf") == [(first, "G1", *STOP), (second, "G1", *SILENT)]
    )


def test_an_allele_never_takes_the_consequence_of_another(tmp_path):
    vcf = annotated(tmp_path, ANN, "ANN=C|stop_gained|HIGH|G1|E1")
    run("bcftools", "norm", "-m-", "-o", tmp_path / "split.vcf", vcf)
    assert genes_of(vcf) == genes_of(tmp_path / "split.vcf") == [("C", "G1", *STOP)]

    vcf = annotated(tmp_path, [declare("CSQ", "Format: Consequence|SYMBOL")], "CSQ=stop_gained|G1")
    assert genes_of(vcf) == [(alt, "G1", "allele_not_stated", "MODIFIER") for alt in "CT"]


def test_a_variant_counts_once_in_each_gene_that_it_lies_in(tmp_path):
    entries = [
        *("C|intron_variant|MODIFIER|G1|E1", "C|splice_region_variant&missense_variant|MODERATE|G1|E1"),
        *("C|intron_variant|MODIFIER||E2", "C|upstream_gene_variant|MODIFIER|G3|E3"),
        *("C|downstream_gene_variant|MODIFIER|G4|E4", "C|intergenic_region|MODIFIER|G4-G5|E4-E5"),
    ]
    assert genes_of(annotated(tmp_path, ANN, f"ANN={','.join(entries)}")) == [
        ("C", "G1", "missense_variant", "MODERATE"),
        ("C", "E2", "intron_variant", "MODIFIER"),
    ]


def test_annovar_regions_and_genes(tmp_path):
    info = annovar(
        (r"exonic\x3bsplicing", r"G1\x3bG2", "nonsynonymous_SNV"), ("intergenic", r"G1\x3bG3", ".")
    )
    assert genes_of(annotated(tmp_path, ANNOVAR, info)) == [
        ("C", "G1", "missense_variant", "MODERATE"),
        ("C", "G2", "splice_site_variant", "HIGH"),
    ]


def test_a_minor_ref_allele_stays_in_its_gene_without_the_consequence(tmp_path):
    vcf = write_vcf(tmp_path / "a.vcf", [record([2, 2, 1], info="ANN=G|stop_gained|HIGH|G1|E1")], header=ANN)
    assert variants_of(vcf).annotations.to_numpy().tolist() == [[0, "G1", "reference_allele", "MODIFIER"]]


def test_annotation_and_info_survive_bcf_pgen_and_saving(tmp_path):
    numbers = {"EACH": "A", "WITH_REF": "R", "ONE": "1", "LIST": ".", "ABSENT": "1"}
    header = [*ANN, *(declare(name, number=number, kind="Float") for name, number in numbers.items())]
    vcf = annotated(tmp_path, header, f"EACH=0.1,.;WITH_REF=9,2,3;{TWO_ALLELES[0][1]};ONE=-4.5;LIST=1,7,3")
    run("plink2", "--vcf", vcf, "--make-pgen", "--out", tmp_path / "a")
    save_variants(read_genotypes(vcf), tmp_path / "a.gxg")
    for path in (vcf, as_bcf(vcf), tmp_path / "a.pgen", tmp_path / "a.gxg"):
        found = variants_of(path, info_fields=list(numbers))
        expected = [[0.1, 2, -4.5, 7, np.nan], [np.nan, 3, -4.5, 7, np.nan]]
        np.testing.assert_array_equal(found.table[list(numbers)], expected)
        assert found.annotations["impact"].tolist() == ["HIGH", "LOW"]


def test_unusable_fields_are_named(tmp_path):
    vcf = annotated(tmp_path, [declare("GERP_RS"), declare("KIND")], "KIND=snp")
    with pytest.raises(InputError, match=r"no INFO field GERP.* GERP_RS"):
        variants_of(vcf, info_fields=["GERP"])
    with pytest.raises(InputError, match="'snp' at 1:100, which is not a number"):
        variants_of(vcf, info_fields=["KIND"])
    with pytest.raises(InputError, match="declares no ANN"):
        read_annotations(vcf)
