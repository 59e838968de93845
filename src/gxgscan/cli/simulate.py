"""The command `simulate`, and the options that `power` shares with it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gxgscan.cli.options import SEED, Force, Out, Seed, given
from gxgscan.cli.progress import answer, say
from gxgscan.errors import InputError
from gxgscan.settings import split_names

if TYPE_CHECKING:
    from gxgscan.simulate import Model

_model = partial(Option, rich_help_panel="Model")
_design = partial(Option, rich_help_panel="Study design")
_own = partial(Option, rich_help_panel="Planting on your own genotypes")

MODEL_HELP = "null, entropy-1 to entropy-8, gxgrare-1 to gxgrare-10, or a penetrance table."
FORM_HELP = "Of gxgrare models: multiplicative (the default), additive, min-threshold or max-threshold."
ODDS_RATIO_HELP = "Of gxgrare models: 1 + theta. [default: 5; 2 for additive and max-threshold]"
RATIO_HELP = "Of gxgrare models: the share of variants with an effect. [default: 1]"
CarrierRate = Annotated[
    float | None,
    _model(metavar="F", help="Of gxgrare models: carriers per causal gene. [default: about 0.15]"),
]
Maf = Annotated[float | None, _model(metavar="F", help="Of the causal SNPs. [default: the model's; 0.3]")]

DEFAULT_SAMPLES, DEFAULT_SNPS, DEFAULT_GENES = 1000, 100, 100


@dataclass(frozen=True)
class DesignOptions:
    case_fraction: Annotated[
        float | None, _design(metavar="F", help="The share of cases. [default: 0.5]")
    ] = None
    covariates: Annotated[
        int | None, _design(metavar="N", help="How many of age, sex, pc1, ... act on the trait. [default: 0]")
    ] = None
    confounding: Annotated[
        float | None,
        _design(
            metavar="X", help="How much two ancestry groups differ in risk and frequencies; 1 is strong."
        ),
    ] = None
    quantitative: Annotated[bool, _design("--quantitative", help="A measured trait, not a disease.")] = False
    missing: Annotated[float | None, _design(metavar="F", help="The share of missing calls.")] = None


@dataclass(frozen=True)
class ModelOptions:
    form: Annotated[str | None, _model(metavar="NAME", help=FORM_HELP)] = None
    odds_ratio: Annotated[float | None, _model(metavar="X", help=ODDS_RATIO_HELP)] = None
    effective_ratio: Annotated[float | None, _model(metavar="F", help=RATIO_HELP)] = None
    carrier_rate: CarrierRate = None
    maf: Maf = None


@dataclass(frozen=True)
class ExtraEffects:
    pair: Annotated[
        float | None, _model(metavar="X", help="Plant a pair with this odds ratio for double carriers.")
    ] = None
    hub: Annotated[
        list[float] | None, _model(metavar="X", help="Plant a main effect with this odds ratio; repeatable.")
    ] = None


@dataclass(frozen=True)
class OwnGenotypes:
    genotypes: Annotated[
        list[Path] | None, _own(metavar="FILE", help="Write only a trait, for these genotypes; repeatable.")
    ] = None
    causal: Annotated[
        list[str] | None,
        _own(metavar="A,B", help="The SNPs or genes that get the model or pair, then the hubs."),
    ] = None
    gene_file: Annotated[
        list[Path] | None, _own(metavar="FILE", help="Regions or groups. [default: the VCF's annotation]")
    ] = None


def simulate(
    out: Out,
    options: ModelOptions,
    extra: ExtraEffects,
    design: DesignOptions,
    own: OwnGenotypes,
    model: Annotated[str, Option("--model", metavar="NAME", help=MODEL_HELP)] = "null",
    samples: Annotated[int | None, Option(metavar="N", help=f"[default: {DEFAULT_SAMPLES}]")] = None,
    snps: Annotated[
        int | None, Option(metavar="M", help=f"SNPs, causal ones included. [default: {DEFAULT_SNPS}]")
    ] = None,
    genes: Annotated[
        int | None,
        Option(metavar="M", help=f"Genes, in place of SNPs. [default for gxgrare: {DEFAULT_GENES}]"),
    ] = None,
    seed: Seed = SEED,
    force: Force = False,
) -> None:
    """Simulate a study with known effects, as ordinary files.

    SNP models write genotypes.bed, .bim and .fam; gene models write an annotated genotypes.vcf.gz. Both
    write traits.tsv, and truth.json with the causal features.
    """
    import shlex

    from gxgscan.inputs import existing_files
    from gxgscan.result import claim_folder
    from gxgscan.simulate import gene_cohort, get_model, snp_cohort

    chosen = get_model(model, **given(options))
    settings: dict[str, Any] = given(extra) | given(design) | {"model": chosen, "seed": seed}
    if snps is not None and genes is not None:
        raise InputError("A simulation has either SNPs or genes; give only one of --snps and --genes.")
    inputs = existing_files(model, own.genotypes, own.gene_file)
    if own.genotypes:
        with claim_folder(out / "truth.json", ["traits.tsv"], force=force, inputs=inputs):
            return _plant(
                own, chosen, settings | {"samples": samples, "snps": snps, "genes": genes}, out, force
            )
    if own.causal or own.gene_file:
        raise InputError("--causal and --gene-file describe your own genotypes; give those with --genotypes.")

    n_samples = DEFAULT_SAMPLES if samples is None else samples
    of_genes = genes is not None or (snps is None and chosen is not None and chosen.kind == "gene")
    with claim_folder(out / "truth.json", ["traits.tsv"], force=force, inputs=inputs):
        if of_genes:
            cohort = gene_cohort(n_samples, DEFAULT_GENES if genes is None else genes, **settings)
        else:
            cohort = snp_cohort(n_samples, DEFAULT_SNPS if snps is None else snps, **settings)
        paths = cohort.write(out, force=force)
    command = ["gxgscan", "genes" if of_genes else "snps", paths["genotypes"]]
    command += ["--pheno", paths["pheno"], "--trait", cohort.trait.name]
    if cohort.truth["covariate_names"]:
        command += ["--covariates", ",".join(cohort.truth["covariate_names"])]
    _announce(cohort.truth, out)
    return say(f"Analyse them with: {shlex.join(map(str, [*command, '--out', out / 'results']))}")


def _plant(
    own: OwnGenotypes, model: "Model | None", settings: dict[str, Any], out: Path, force: bool
) -> None:
    from gxgscan.io.genotypes import read_genotypes
    from gxgscan.simulate.planting import write_planted_trait

    for name in ["samples", "snps", "genes", "covariates", "confounding", "missing"]:
        if settings.pop(name, None) is not None:
            raise InputError(f"--{name} has no effect on your own genotypes; leave it out.")
    genotypes = read_genotypes(own.genotypes or [])
    kind = model.kind if model else "gene" if own.gene_file or genotypes.annotated else "snp"
    causal = split_names(own.causal)
    _announce(
        write_planted_trait(genotypes, causal, out, force=force, kind=kind, genes=own.gene_file, **settings),
        out,
    )


def _announce(truth: dict[str, Any], out: Path) -> None:
    cases = "" if truth["cases"] is None else f" ({truth['cases']:,} cases)"
    say(f"Wrote {truth['samples']:,} samples{cases} to {out}.")
    answer(f"Causal: {', '.join(truth['causal']) or 'none'}")
    if truth["main_effects"]:
        answer(f"Main effect only: {', '.join(truth['main_effects'])}")
