"""Power and type I error over a grid of models, sample sizes and methods."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.power.planning import size_for_power
from gxgscan.power.running import runner
from gxgscan.power.scenario import INTERACTION, METHODS, NEED_AN_EFFECT, PlannedSearch, Scenario
from gxgscan.result import claim_folder, save_folder, write_tsv
from gxgscan.settings import POWER_DRAWS, POWER_REPLICATES, Progress, SearchSettings
from gxgscan.simulate import ENTROPY_MODELS, FORMS, GXGRARE_MODELS, Design, Kind, Model, Product, get_model

DEFAULT_SNPS = 100
NULL_REPLICATES_FACTOR = 10
"""GxGrare's study has 100 replicates for power and 1,000 for type I error."""
_RECORD_FILE = "power.json"


@dataclass(frozen=True)
class PowerResult:
    """The outcome of a power study."""

    table: pd.DataFrame
    """Per scenario and method: `hits` of `replicates`, their `rate`, and its 95% interval."""
    settings: dict[str, Any]
    sample_sizes: pd.DataFrame = field(default_factory=pd.DataFrame)
    """For the interaction verdict, the same columns at the sample size estimated to give 80% power."""

    @staticmethod
    def claim(folder: Path, *, force: bool, inputs: Sequence[Path]) -> AbstractContextManager[None]:
        """Check, before any long work, that `save` may write here, and hold the folder meanwhile."""
        names = ["power.tsv", "sample_sizes.tsv", "power.png", "power.svg", "settings.png", "settings.svg"]
        return claim_folder(folder / _RECORD_FILE, names, force=force, inputs=inputs)

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write the tables, the figures and `power.json`."""
        from gxgscan.power.figures import save_figures

        with save_folder(Path(folder) / _RECORD_FILE, self.settings, force=force) as staging:
            write_tsv(self.table, staging / "power.tsv")
            if len(self.sample_sizes):
                write_tsv(self.sample_sizes, staging / "sample_sizes.tsv")
            save_figures(self.table, self.settings.get("study"), staging)


def power_study(
    models: Sequence[str | Model | None],
    samples: Sequence[int],
    *,
    methods: Sequence[str] | None = None,
    snps: Sequence[int] | None = None,
    genes: int | None = None,
    anchors: int | None = None,
    tests: int | None = None,
    replicates: int = POWER_REPLICATES,
    n_permutations: int = POWER_DRAWS,
    seed: int = SearchSettings.seed,
    workers: int = 1,
    progress: Progress | None = None,
    **design: Any,
) -> PowerResult:
    """Simulate each model at each sample size, and count how often each method succeeds.

    Parameters
    ----------
    models
        Names, or models from `gxgscan.simulate.get_model`. `null` measures type I error.
    samples
        The sample sizes.
    methods
        For SNP models `ig`, `mdr-ba` and `mdr-cvc`: the best combination is the causal one. For gene
        models `maf-`, `functional-`, `conservation-` or `effect-` with `ig` or `ba`, `spa`, `skat`, `skato`
        and `burden`: the causal pair's own test has p <= 0.05. For both, `interaction`: the pair gets that
        verdict among all `snps` or `genes`; the result then has the sample size for 80% power.
    snps
        The numbers of SNPs in a study of a SNP model.
    genes
        The genes of a planned study. The default method is then `interaction`.
    anchors
        Search only the pairs that hold one of this many features. The model's first feature is one of them.
    tests
        Correct the verdict for this many tests, in place of `snps`, `genes` and `anchors`.
    replicates, n_permutations, seed
        The data sets for each point of the grid, the null draws for each test, and the seed of both.
    progress
        It is called with a stage's name and the share of it that is done.
    workers
        Processes. With more than one, a script must call this under `if __name__ == "__main__":`.
    **design
        The fields of `gxgscan.simulate.Design`.

    Returns
    -------
    PowerResult
        Its `table` has a row for each scenario and method.
    """
    chosen, study = [get_model(model) for model in models], Design(**design)
    if not chosen or not len(samples):
        raise InputError("A power study needs at least one model and one sample size.")
    sizes = sorted(set(samples))
    is_targeted = (
        anchors is not None or tests is not None or any(isinstance(each, Product) for each in chosen)
    )
    if is_targeted:
        wanted = tuple(dict.fromkeys(methods or (INTERACTION,)))
        scenarios = [
            Scenario(
                model, model.kind if model else "gene", size, wanted, None, study, n_permutations, search
            )
            for model in chosen
            for search in _planned_searches(model, snps or [], genes, anchors, tests)
            for size in sizes
        ]
    else:
        kind = _kind(chosen, methods, snps, genes)
        wanted = tuple(dict.fromkeys(methods or ((INTERACTION,) if genes is not None else METHODS[kind])))
        counts: Sequence[int | None] = (
            list(dict.fromkeys(snps or [DEFAULT_SNPS])) if kind == "snp" else [genes]
        )
        scenarios = [
            Scenario(model, kind, size, _methods_for(model, wanted), count, study, n_permutations)
            for model, count, size in product(chosen, counts, sizes)
        ]
    planned = [each for each in scenarios[:: len(sizes)] if INTERACTION in each.methods]
    with runner(workers, seed, progress) as running:
        table = running.run(scenarios, replicates)
        needed = [size_for_power(running, each, replicates) for each in planned]
    settings = {
        "models": [model and {"name": model.name, **asdict(model), **model.describe()} for model in chosen],
        "design": asdict(study),
        "replicates": replicates,
        "n_permutations": n_permutations,
        "seed": seed,
    }
    return PowerResult(table, settings, pd.concat(needed, ignore_index=True) if needed else pd.DataFrame())


def paper_study(
    name: str,
    *,
    replicates: int = POWER_REPLICATES,
    seed: int = SearchSettings.seed,
    workers: int = 1,
    progress: Progress | None = None,
) -> PowerResult:
    """Run the whole simulation study of one of the two papers.

    Parameters
    ----------
    name
        `"entropy"` or `"gxgrare"`.
    replicates, seed, workers, progress
        As in `power_study`.

    Returns
    -------
    PowerResult
    """
    if name not in ("entropy", "gxgrare"):
        raise InputError(f"The study must be entropy or gxgrare; got {name!r}.")
    if name == "gxgrare" and replicates % len(FORMS):
        raise InputError(
            f"GxGrare's replicates are shared among 4 forms; give a multiple of 4, not {replicates}."
        )
    with runner(workers, seed, progress) as running:
        if name == "entropy":
            table = running.run(_entropy_grid(), replicates)
        else:
            effects, nulls = _gxgrare_grid()
            power = running.run(effects, replicates // len(FORMS), "Power")
            errors = running.run(nulls, replicates * NULL_REPLICATES_FACTOR, "Type I error")
            table = pd.concat([power, errors], ignore_index=True)
    return PowerResult(table, {"study": name, "replicates": replicates, "seed": seed})


def _entropy_grid() -> list[Scenario]:
    grid = product(ENTROPY_MODELS, [10, 50, 100, 500, 1000], [400, 1000, 2000])
    return [Scenario(get_model(name), "snp", size, METHODS["snp"], n_snps) for name, n_snps, size in grid]


def _gxgrare_grid() -> tuple[list[Scenario], list[Scenario]]:
    """Return the scenarios with an effect, and those without."""
    sizes = [300, 600, 1000, 1500, 2000]
    grid = product(GXGRARE_MODELS, FORMS, range(1, 11))
    models = [get_model(name, form=form, effective_ratio=tenths / 10) for name, form, tenths in grid]
    effects = [Scenario(model, "gene", size, METHODS["gene"]) for model, size in product(models, sizes)]
    return effects, [Scenario(None, "gene", size, METHODS["gene"]) for size in sizes]


def _kind(
    models: list[Model | None], methods: Sequence[str] | None, snps: Sequence[int] | None, genes: int | None
) -> Kind:
    """Return whether the arguments describe a study of SNPs or one of genes, and refuse a mixture."""
    kinds: set[Kind] = {model.kind for model in models if model}
    if snps or (not kinds and set(methods or ()) & set(METHODS["snp"])):
        kinds.add("snp")
    if genes is not None:
        kinds.add("gene")
    if len(kinds) > 1:
        raise InputError(
            "A power study is either of SNPs (entropy models, penetrance tables, `snps`) or of genes "
            "(gxgrare models, `genes`). Run the two kinds separately."
        )
    return kinds.pop() if kinds else "gene"


def _planned_searches(
    model: Model | None, snps: Sequence[int], genes: int | None, anchors: int | None, tests: int | None
) -> list[PlannedSearch]:
    """Return the search of a targeted study, once for each number of SNPs."""
    if model is None:
        raise InputError("The verdict's power is measured on a causal pair, and null has none; leave it out.")
    kinds = model.kinds if isinstance(model, Product) else [model.kind] * 2
    counts = {"genes": [] if genes is None else [genes], "snps": list(dict.fromkeys(snps))}
    given: dict[str, Sequence[int | None]] = {**counts, "anchors": [anchors], "tests": [tests]}
    for name, values in given.items():
        if invalid := [
            each for each in values if each is not None and not (1 <= each < 1e18 and each % 1 == 0)
        ]:
            raise InputError(f"`{name}` must be a whole number from 1; got {invalid[0]}.")
    if tests is not None:
        if snps or genes or anchors:
            raise InputError("`tests` takes the place of `genes`, `snps` and `anchors`; leave those out.")
        return [PlannedSearch.of_size(int(tests))]
    if unused := [name for name, values in counts.items() if values and name[:-1] not in kinds]:
        raise InputError(f"The model {model.name} has no {unused[0]}; leave `{unused[0]}` out.")
    firsts, seconds = (counts.get(f"{kind}s", [1]) for kind in kinds)
    if not seconds or not (firsts or anchors):
        absent = f"{kinds[1] if not seconds else kinds[0]}s"
        raise InputError(f"Give the size of the search: `{absent}`, or else `tests`.")
    if kinds[0] != kinds[1]:
        if anchors and firsts and anchors > min(firsts):
            raise InputError(f"`anchors` cannot be more than the {min(firsts):,} `{kinds[0]}s`.")
        sizes = product([anchors] if anchors else firsts, seconds)
        return [PlannedSearch.of_two_sets(int(first), int(second)) for first, second in sizes]
    if min(firsts) <= (anchors or 1):
        raise InputError(f"`{kinds[0]}s` must be more than {anchors or 1:,}, so that there are partners.")
    return [PlannedSearch.of_pairs(int(count), anchors) for count in firsts]


def _methods_for(model: Model | None, wanted: tuple[str, ...]) -> tuple[str, ...]:
    """Return the wanted methods, but for the null model only those that have a type I error, if any do."""
    return wanted if model else tuple(method for method in wanted if method not in NEED_AN_EFFECT) or wanted
