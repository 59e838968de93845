"""Small VCFs whose burdens can be worked out by eye."""

from gxgscan.io.genotypes import read_genotypes
from gxgscan.io.traits import trait_from_values

CALLS = {"0": "0/0", "1": "0/1", "2": "1/1", ".": "./.", "b": "0/2"}
HEADER = """##fileformat=VCFv4.2
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
##INFO=<ID=GERP,Number=A,Type=Float,Description="">
##INFO=<ID=ANN,Number=.,Type=String,Description="Functional annotations: 'Allele | Annotation | \
Annotation_Impact | Gene_Name | Gene_ID'">
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"""


def write_vcf(path, records, n_samples=0):
    """Each record is `chrom pos id ref alt info calls`, with one letter of `CALLS` per sample."""
    lines = [HEADER + "\tFORMAT" * bool(n_samples) + "".join(f"\ts{n}" for n in range(n_samples))]
    for record in records:
        *site, info, calls = record.split()
        genotypes = ["GT", *map(CALLS.get, calls)] if n_samples else []
        lines.append("\t".join([*site, ".", "PASS", info, *genotypes]))
    path.write_text("\n".join(lines) + "\n")
    return path


def open_cohort(folder, records):
    n_samples = len(records[0].split()[-1])
    genotypes = read_genotypes(write_vcf(folder / "cohort.vcf", records, n_samples), threads=1)
    return genotypes, trait_from_values([n % 2 for n in range(n_samples)], samples=genotypes.samples)


def burdens(features):
    codes = features.dense(slice(None))
    return {name: "".join(map(str, row)) for name, row in zip(features.names, codes, strict=True)}
