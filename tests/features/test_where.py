import numpy as np
import pytest

from gxgscan.errors import InputError
from gxgscan.features import collapse
from gxgscan.io.genotypes import read_genotypes
from gxgscan.io.genotypes.store import save_variants
from gxgscan.qc import QcSettings
from tests.genotypes.helpers import as_bcf, record, run, trait_for, write_vcf

HEADER = [
    '##INFO=<ID=CSQ,Number=.,Type=String,Description="From VEP. Format: '
    'Allele|Consequence|IMPACT|SYMBOL|CANONICAL|LoF|SIFT|AF">',
    '##INFO=<ID=REVEL,Number=A,Type=Float,Description="">',
    '##INFO=<ID=gnomAD_AF,Number=A,Type=Float,Description="">',
    '##INFO=<ID=AF,Number=A,Type=Float,Description="">',
    '##INFO=<ID=DB,Number=0,Type=Flag,Description="">',
]
STOP, MISSENSE = "G|stop_gained|HIGH", "G|missense_variant&splice_region_variant|MODERATE"
INFOS = [
    f"gnomAD_AF=0.0001;AF=0.1;CSQ={STOP}|A|YES|HC||",
    f"gnomAD_AF=0.02;AF=0.01;DB;CSQ={STOP}|A|YES|LC||",
    f"REVEL=0.9;CSQ={STOP}|A||HC||,{MISSENSE}|A|YES||deleterious(0.01)|",
    f"REVEL=0.2;gnomAD_AF=0.001;CSQ={MISSENSE}|A|YES||tolerated(0.6)|0.3",
    f"CSQ={STOP}|A|YES|LC||,{STOP}|B|YES|HC||",
]


@pytest.fixture(scope="module", params=["own", "bcf", "decoded", "sites", "regions", "groups"])
def counted(request, tmp_path_factory):
    """Collapse, with the annotation read in each way, and return the variants of each gene as text."""
    folder = tmp_path_factory.mktemp("where")

    def write(name, infos, header):
        rows = [
            record(np.eye(12, dtype=int)[at], at + 1, name=f"v{at + 1}", info=info)
            for at, info in enumerate(infos)
        ]
        return write_vcf(folder / name, rows, header=header)

    path, genes = write("all.vcf", INFOS, HEADER), None
    if request.param == "bcf":
        path = as_bcf(path)
    elif request.param == "decoded":
        save_variants(read_genotypes(path, threads=1), path := folder / "all.gxg")
    elif request.param == "sites":
        path, genes = write("bare.vcf", "." * 5, []), path
    elif request.param == "regions":
        (genes := folder / "genes.glist").write_text("1 1 5 A\n1 5 5 B\n")
    elif request.param == "groups":
        (genes := folder / "groups.txt").write_text("A v1 v2 v3 v4 v5\nB v5\n")
    genotypes = read_genotypes(path, threads=1)

    def counted(**options):
        features = collapse(
            genotypes, trait_for(genotypes), genes=genes, max_maf=0.1, qc=QcSettings(), **options
        )
        counted.notes = " ".join(features.counts["notes"])
        return " ".join(features.variants["feature"] + features.variants["pos"].astype(str))

    return counted


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("LoF == HC", "A1 A3 B5"),
        ("lof='hc' && canonical=YES", "A1 B5"),
        ("LoF != LC", "A1 A3 A4 B5"),
        ("REVEL>0.5", "A3"),
        ("REVEL > 0.5 or REVEL == missing", "A1 A2 A3 A5 B5"),
        ("gnomAD_AF < 1e-3", "A1 A3 A5 B5"),
        ("gnomAD_AF > INFO/AF", "A2 A4"),
        ("CSQ/AF >= .3 or DB == 1", "A2 A4"),
        ("LoF == LC or REVEL > 0.1 and not (SIFT == tolerated or SIFT > 0.05)", "A2 A3 A5"),
        ("Consequence == splice_region_variant", "A3 A4"),
    ],
)
def test_an_expression_is_judged_for_each_transcript(counted, where, expected):
    assert counted(where=where) == expected


def test_the_consequence_is_that_of_a_transcript_that_passes(counted):
    assert counted(classes="HIGH", where="CANONICAL == YES") == "A1 B5"


def test_low_confidence_calls_are_not_of_high_impact(counted):
    assert counted(classes="HIGH") == "A1 A3 B5"
    assert "LOFTEE has low confidence in" in counted.notes
    assert counted(scheme="functional") == "A1 A2 A3 A4 A5 B5"
    assert counted(classes="HIGH", where="LoF != missing") == "A1 A2 A3 A5 B5"


def test_missing_values_are_counted_aloud(counted):
    counted(where="REVEL > 0.5 and gnomAD_AF < 0.01")
    assert "keeps 1 of 5 variants. REVEL is missing for 3 that do not pass" in counted.notes
    assert "gnomAD_AF is missing for 2 of them, and counts as 0" in counted.notes


@pytest.mark.parametrize(
    "where", ["REVEL>0.5", "REVEL<=0.5 || DB=1", "gnomAD_AF>0.0005 && DB=0", 'REVEL="."']
)
def test_info_fields_select_what_bcftools_selects(tmp_path, where):
    rows = [record(np.eye(12, dtype=int)[at], at + 1, info=info) for at, info in enumerate(INFOS)]
    genotypes = read_genotypes(write_vcf(tmp_path / "all.vcf", rows, header=HEADER), threads=1)
    features = collapse(genotypes, trait_for(genotypes), max_maf=0.1, qc=QcSettings(), where=where)
    theirs = run("bcftools", "query", "-i", where, "-f", "%POS\n", genotypes.paths[0]).split()
    assert sorted(set(features.variants["pos"].astype(str))) == theirs


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("len('text') > 1", r"can only compare fields.*'\(' where one of"),
        ("REVEL * 2 > 1", "can only compare fields"),
        ("REVEL > 0.5; x", "can only compare fields"),
        ("REVEL", "its end where one of"),
        (" ", "its end where a field"),
        ("(REVEL > 1", r"where '\)' belongs"),
        ("LoF == 'HC", "where a value belongs"),
        ("(" * 5000, "nested more than"),
        ("REVL > 1", "Did you mean REVEL"),
        ("REVEL > high", "'high', which is no INFO or annotation field"),
        ("AF < 0.1", "Write INFO/AF or CSQ/AF"),
        ("LoF > 1", "holds 'HC', which is not a number"),
        ("LoF == HX", "None of the 5 variants passes `where`: LoF holds HC, LC"),
    ],
    ids=lambda text: text[:20],
)
@pytest.mark.parametrize("counted", ["own"], indirect=True)
def test_a_bad_expression_gets_one_message(counted, where, message):
    with pytest.raises(InputError, match=message):
        counted(where=where)


def test_loftee_is_heard_where_another_annotator_comes_first(tmp_path):
    header = [*HEADER, '##INFO=<ID=ANN,Number=.,Type=String,Description="">']
    rows = [record(np.eye(12, dtype=int)[at], at + 1, info=f"ANN={STOP}|A|a;{INFOS[at]}") for at in (0, 1)]
    genotypes = read_genotypes(write_vcf(tmp_path / "both.vcf", rows, header=header), threads=1)
    features = collapse(genotypes, trait_for(genotypes), max_maf=0.1, classes="HIGH")
    assert features.variants["pos"].tolist() == [1]
