"""The command `simulate`, and the options that `power` shares with it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gxgscan.cli.groups import option_name
from gxgscan.cli.options import SEED, Force, Out, Seed, given
from gxgscan.cli.progress import answer, say
from gxgscan.errors import InputError
from gxgscan.settings import as_tuple, split_names

if TYPE_CHECKING:
    from gxgscan.simulate import Model

_model = partial(Option, rich_help_panel="Model")
_design = partial(Option, rich_help_panel="Study design")
_own = partial(Option, rich_help_panel="Planting on your own genotypes")

MODEL_HELP = (
    "null, entropy-1 to entropy-8, gxgrare-1 to gxgrare-10, a penetrance table, or a product: gene-gene, "
    "gene-snp, snp-snp, gene-exposure or snp-exposure."
)
FORM_HELP = "Of gxgrare models: multiplicative (the default), additive, min-threshold or max-threshold."
ODDS_RATIO_HELP = "Of the interaction. [default: 2; 5 for gxgrare's multiplicative and min-threshold]"
RATIO_HELP = "Of gxgrare models: the share of variants with an effect. [default: 1]"
CarrierRate = Annotated[
    str | None,
    _model(metavar="F[,F]", help="Of the causal genes, or of each. [default: 0.05; gxgrare: about 0.15]"),
]
Maf = Annotated[
    str | None, _model(metavar="F[,F]", help="Of the causal SNPs, or of each. [default: the model's; 0.3]")
]
MainEffect = Annotated[
    str | None, _model(metavar="X[,X]", help="Of a product: its two features' own odds ratios. [default: 1]")
]
_BIOBANKS_HELP = "Share the genes' samples among N folders of regenie's files."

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
    main_effect: MainEffect = None


def numbers(texts: list[str] | str | None, kind: Callable[[str], Any], option: str) -> list[Any]:
    """Return the numbers in the lists that were typed for an option."""
    try:
        return [kind(each) for each in split_names(texts)]
    except ValueError:
        raise InputError(
            f"{option} takes numbers with commas between them; got {','.join(as_tuple(texts))!r}."
        ) from None


def per_feature(options: Any) -> dict[str, Any]:
    """Return the keywords of `get_model` that take a number for each feature, as far as they were typed."""
    typed = {name: getattr(options, name) for name in ("carrier_rate", "maf", "main_effect")}
    return {name: numbers(text, float, f"--{option_name(name)}") for name, text in typed.items() if text}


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
    biobanks: Annotated[int | None, Option(metavar="N", help=_BIOBANKS_HELP)] = None,
    seed: Seed = SEED,
    force: Force = False,
) -> None:
    """Simulate a study with known effects, as ordinary files.

    SNP models write genotypes.bed, .bim and .fam; gene models write an annotated genotypes.vcf.gz. Both
    write traits.tsv, and truth.json with the causal features.
    """
    import shlex

    from gxgscan.io.text import existing_files
    from gxgscan.result import claim_folder
    from gxgscan.simulate import gene_cohort, get_model, snp_cohort
    from gxgscan.simulate.biobanks import write_biobanks

    chosen = get_model(model, **given(options) | per_feature(options))
    settings: dict[str, Any] = given(extra) | given(design) | {"model": chosen, "seed": seed}
    if snps is not None and genes is not None:
        raise InputError("A simulation has either SNPs or genes; give only one of --snps and --genes.")
    inputs = existing_files(model, own.genotypes, own.gene_file)
    if own.genotypes:
        with claim_folder(out / "truth.json", ["traits.tsv"], force=force, inputs=inputs):
            sizes = {"samples": samples, "snps": snps, "genes": genes, "biobanks": biobanks}
            return _plant(own, chosen, settings | sizes, out, force)
    if own.causal or own.gene_file:
        raise InputError("--causal and --gene-file describe your own genotypes; give those with --genotypes.")

    n_samples = DEFAULT_SAMPLES if samples is None else samples
    of_genes = genes is not None or (snps is None and chosen is not None and chosen.kind == "gene")
    if biobanks is not None and not of_genes:
        raise InputError("--biobanks writes exomes; add --genes, or choose a model of genes.")
    with claim_folder(out / "truth.json", ["traits.tsv"] * (biobanks is None), force=force, inputs=inputs):
        if of_genes:
            cohort = gene_cohort(n_samples, DEFAULT_GENES if genes is None else genes, **settings)
        else:
            cohort = snp_cohort(n_samples, DEFAULT_SNPS if snps is None else snps, **settings)
        if biobanks is None:
            files = cohort.write(out, force=force)
            arguments = [files["genotypes"], "--pheno", files["pheno"]]
        else:
            first = write_biobanks(cohort, out, biobanks, force=force)[0]
            arguments = [first / "exome.bed", "--genes", first / "sets.txt", "--pheno", first / "traits.tsv"]
    command = ["gxgscan", "genes" if of_genes else "snps", *arguments, "--trait", cohort.trait.name]
    if cohort.exposure is not None:
        command += ["--exposure", str(cohort.exposure.name)]
    if cohort.truth["covariate_names"]:
        command += ["--covariates", ",".join(cohort.truth["covariate_names"])]
    _announce(cohort.truth, out)
    return say(f"Analyse them with: {shlex.join(map(str, [*command, '--out', out / 'results']))}")


def _plant(
    own: OwnGenotypes, model: "Model | None", settings: dict[str, Any], out: Path, force: bool
) -> None:
    from gxgscan.io.genotypes import read_genotypes
    from gxgscan.simulate.planting import write_planted_trait

    for name in ["samples", "snps", "genes", "biobanks", "covariates", "confounding", "missing"]:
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
