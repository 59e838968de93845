import numpy as np
import pytest

from gxgscan.errors import InputError
from gxgscan.io.consequences import IMPACTS
from gxgscan.io.genotypes import read_annotations, read_genotypes
from gxgscan.io.genotypes.info import as_numbers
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
    assert variants_of(vcf).annotations.iloc[:, :4].to_numpy().tolist() == [
        [0, "G1", *STOP],
        [1, "G1", *SILENT],
    ]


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


def normalised(tmp_path, vcf):
    """Split and trim the records, on a genome that has TCAAAG at 99 to 104."""
    (tmp_path / "genome.fa").write_text(">1\n" + "G" * 98 + "TCAAAG" + "T" * 20 + "\n")
    run("bcftools", "norm", "-m-", "-f", tmp_path / "genome.fa", "-o", tmp_path / "norm.vcf", vcf)
    return tmp_path / "norm.vcf"


SHIFT, IN_FRAME, UNSTATED = "frameshift_variant", "inframe_deletion", "allele_not_stated"
DONOR, INTRON = "splice_donor_variant", "intron_variant"


@pytest.mark.parametrize(
    ("header", "info", "site", "expected"),
    [
        (ANN, f"ANN=CAA|{SHIFT}|HIGH|G1|E,C|{IN_FRAME}|MODERATE|G1|E", "100 CAAA CAA,C", [SHIFT, IN_FRAME]),
        (CSQ, f"CSQ=E|G1|AA|{SHIFT},E|G1|-|{IN_FRAME}", "100 CAAA CAA,C", [SHIFT, IN_FRAME]),
        (
            ANN,
            f"ANN=AA|{SHIFT}|HIGH|G1|E,AAAAAA|inframe_insertion|MODERATE|G1|E",
            "101 AAA AA,AAAAAA",
            [SHIFT, "inframe_insertion"],
        ),
        (ANN, f"ANN=CAA|{SHIFT}|HIGH|G1|E,CA|{SHIFT}|HIGH|G1|E", "100 CAAA CAA,CA", [SHIFT, SHIFT]),
        (ANN, f"ANN=CAA|{INTRON}|MODIFIER|G1|E,C|{DONOR}|HIGH|G1|E", "100 CAAA CAA,C", [UNSTATED, UNSTATED]),
        (
            ANN,
            f"ANN=TAAA|stop_gained|HIGH|G1|E,C|{IN_FRAME}|MODERATE|G1|E",
            "100 CAAA TAAA,C",
            [STOP[0], IN_FRAME],
        ),
        (CSQ, f"CSQ=E|G1|TAAA|stop_gained,E|G1|C|{IN_FRAME}", "100 CAAA TAAA,C", [STOP[0], IN_FRAME]),
        (
            BCSQ,
            "BCSQ=frameshift|G1|||||100CAAA>CAA,inframe_deletion|G1|||||100CAAA>C",
            "100 CAAA CAA,C",
            [SHIFT, IN_FRAME],
        ),
        (
            BCSQ,
            "BCSQ=frameshift|G1|||||101AAA>AA,stop_gained|G1|||||101AAA>A",
            "101 AAA AA,A",
            [SHIFT, STOP[0]],
        ),
        (
            ANNOVAR,
            annovar(("exonic", "G1", "frameshift_deletion"), ("exonic", "G1", "nonframeshift_deletion")),
            "100 CAAA CAA,C",
            [SHIFT, UNSTATED],
        ),
        (
            ANNOVAR,
            annovar(
                ("exonic", "G1", "stopgain;AAChange.refGene=G1:T1:exon1:c.G7T:p.E3X"),
                ("exonic", "G1", "synonymous_SNV"),
            ),
            "100 C A,T",
            [STOP[0], UNSTATED],
        ),
    ],
)
def test_a_normalised_allele_has_its_own_consequence_or_none(tmp_path, header, info, site, expected):
    pos, ref, alt = site.split()
    vcf = normalised(tmp_path, annotated(tmp_path, header, info, pos=int(pos), ref=ref, alt=alt))
    assert [consequence for _, _, consequence, _ in genes_of(vcf)] == expected


def test_lower_case_alleles_keep_their_annotation(tmp_path):
    for header, info in TWO_ALLELES:
        found = genes_of(annotated(tmp_path, header, info, ref="a", alt="c,t"))
        assert [each[1:] for each in found] == [("G1", *STOP), ("G1", *SILENT)]


def test_a_split_record_gives_no_allele_the_score_of_another(tmp_path):
    header = [declare("EACH", number="A", kind="Float"), declare("REVEL"), *ANNOVAR]
    info = "EACH=1,2;ANNOVAR_DATE=2020;REVEL=0.9;ALLELE_END;ANNOVAR_DATE=2020;REVEL=0.1;ALLELE_END"
    vcf = write_vcf(tmp_path / "a.vcf", [record([1, 0, 0], info=info)], header=header)
    assert variants_of(vcf, info_fields=["EACH", "REVEL"]).table[["EACH", "REVEL"]].eq("").all(axis=None)


def test_bcftools_pointers_are_followed(tmp_path):
    (tmp_path / "genome.fa").write_text(">1\n" + "C" * 99 + "ATGTATCGATAA" + "C" * 50 + "\n")
    features = [
        ("gene", "ID=gene:E1;Name=G1;biotype=protein_coding"),
        ("mRNA", "ID=transcript:T1;Parent=gene:E1;biotype=protein_coding"),
        *((kind, "Parent=transcript:T1") for kind in ("exon", "CDS")),
    ]
    (tmp_path / "a.gff").write_text("".join("1\t.\t{}\t100\t111\t.\t+\t0\t{}\n".format(*f) for f in features))
    changes = [(103, "T", "C", "0|1 0|0 0|0"), (105, "T", "A,C", "0|1 0|2 0|0")]
    changes += [(106, "C", "T", "0|0 0|0 1|0"), (107, "G", "A", "0|0 0|0 1|0")]
    records = [record(calls, pos=pos, ref=ref, alt=alt) for pos, ref, alt, calls in changes]
    vcf, plain = tmp_path / "csq.vcf", write_vcf(tmp_path / "a.vcf", records)
    run("bcftools", "csq", "-f", tmp_path / "genome.fa", "-g", tmp_path / "a.gff", "-o", vcf, plain)
    assert "BCSQ=@106" in vcf.read_text()

    def consequences(table):
        ranked = table.sort_values("impact", key=lambda impacts: impacts.map(IMPACTS.index))
        return ranked.groupby(["pos", "alt"])["consequence"].first().tolist()

    expected = ["missense_variant", "missense_variant", "synonymous_variant", "stop_gained", "stop_gained"]
    assert consequences(read_annotations(vcf)) == expected
    save_variants(read_genotypes(vcf), tmp_path / "a.gxg")
    for path in (vcf, as_bcf(vcf), tmp_path / "a.gxg"):
        found = variants_of(path, exclude=["1:106:C:T"])
        assert consequences(found.annotations.join(found.table, on="row")) == expected[:4]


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
    assert variants_of(vcf).annotations.iloc[:, :4].to_numpy().tolist() == [
        [0, "G1", "reference_allele", "MODIFIER"]
    ]


def test_annotation_and_info_survive_bcf_pgen_and_saving(tmp_path):
    numbers = {"EACH": "A", "WITH_REF": "R", "ONE": "1", "LIST": ".", "HAPLOID": "1"}
    header = [*ANN, *(declare(name, number=number, kind="Float") for name, number in numbers.items())]
    vcf = annotated(tmp_path, header, f"EACH=0.1,.;WITH_REF=9,2,3;{TWO_ALLELES[0][1]};ONE=-4.5;LIST=1,7,3")
    run("plink2", "--vcf", vcf, "--make-pgen", "--out", tmp_path / "a")
    save_variants(read_genotypes(vcf), tmp_path / "a.gxg")
    for path in (vcf, as_bcf(vcf), tmp_path / "a.pgen", tmp_path / "a.gxg"):
        found = variants_of(path, info_fields=list(numbers))
        expected = [[0.1, 2, -4.5, 7, np.nan], [np.nan, 3, -4.5, 7, np.nan]]
        np.testing.assert_array_equal(
            np.column_stack([as_numbers(found.table[name], name) for name in numbers]), expected
        )
        assert found.annotations["impact"].tolist() == ["HIGH", "LOW"]


def test_unusable_fields_are_named(tmp_path):
    vcf = annotated(tmp_path, [declare("GERP_RS"), declare("KIND")], "KIND=snp")
    with pytest.raises(InputError, match=r"no INFO field GERP.* GERP_RS"):
        variants_of(vcf, info_fields=["GERP"])
    with pytest.raises(InputError, match="'snp', which is not a number"):
        as_numbers(variants_of(vcf, info_fields=["KIND"]).table["KIND"], "KIND")
    with pytest.raises(InputError, match="declares no ANN"):
        read_annotations(vcf)
