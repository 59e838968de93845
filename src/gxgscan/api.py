"""`scan` and `scan_traits`: the search as Python users call it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import signature
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gxgscan.analysis import analyse
from gxgscan.analysis.several_traits import analyse_traits
from gxgscan.data import Features, Trait
from gxgscan.errors import InputError
from gxgscan.features.arrays import Matrix
from gxgscan.inputs import Inputs
from gxgscan.inputs.memory import in_memory, made_for
from gxgscan.io.structure_files import StructureFiles, StructureKeyword
from gxgscan.result import Result
from gxgscan.result.traits import TraitResults
from gxgscan.settings import Execution, FilePath, NullMethod, Progress, SearchSettings

if TYPE_CHECKING:
    from distributed import Client

NamesOrFiles = FilePath | Sequence[FilePath]


def scan(
    features: Features | Matrix,
    trait: Trait | ArrayLike | pd.Series[Any],
    *,
    covariates: ArrayLike | pd.DataFrame | None = None,
    trait_type: Literal["binary", "quantitative"] | None = None,
    case: str | float | None = None,
    event: ArrayLike | pd.Series[Any] | None = None,
    condition: NamesOrFiles | None = None,
    structure: StructureKeyword = None,
    kinship: FilePath | None = None,
    loco: FilePath | None = None,
    order: int | str | Sequence[int] | None = None,
    score: Literal["ig", "ba"] = SearchSettings.score,
    n_permutations: int = SearchSettings.n_permutations,
    null: NullMethod = SearchSettings.null,
    alpha: float = SearchSettings.alpha,
    scale: str | None = None,
    folds: int | ArrayLike | pd.Series[Any] | None = None,
    top: int = SearchSettings.top,
    pointwise: int = SearchSettings.pointwise,
    follow_up: bool = SearchSettings.follow_up,
    seed: int = SearchSettings.seed,
    screen: int | None = None,
    anchor: NamesOrFiles | None = None,
    between: tuple[NamesOrFiles, NamesOrFiles] | None = None,
    combinations: FilePath | Sequence[FilePath | Sequence[str]] | None = None,
    exposure: ArrayLike | pd.Series[Any] | None = None,
    out: FilePath | None = None,
    force: bool = Execution.force,
    report: bool = Execution.report,
    min_count: int | None = None,
    save_burdens: bool = Execution.save_burdens,
    dry_run: bool = Execution.dry_run,
    resume: bool = Execution.resume,
    part: str | tuple[int, int] | None = None,
    merge: NamesOrFiles = (),
    threads: int | None = None,
    client: Client | None = None,
    max_hours: float = Execution.max_hours,
    max_memory_gb: float | None = None,
    progress: Progress | None = None,
) -> Result | Any:
    """Search combinations of features, correct for the whole search, and judge each hit.

    Values for each sample (`trait`, `covariates`, `event`, `folds`, `exposure`) are matched by their index
    if they have one and the features have sample IDs. Beside a bare array or sparse matrix, they are taken
    in order. Samples that lack one of them are not analysed.

    Parameters
    ----------
    features
        From `collapse` or `snp_features`; or a samples x features array, sparse matrix or DataFrame of
        levels (0, 1, 2; NaN if missing). A column may also hold genotypes as letters, or categories.
        -1 is missing too, but is refused if no level is above 1, as in genotypes coded -1, 0, 1.
    trait
        From `read_trait`; or one value for each sample.
    covariates, trait_type, case
        If `trait` is given as values: samples x covariates, and how to code it, as in `read_trait`.
    event
        If `trait` is given as times: whether each ended in the event (1) or was censored (0).
    condition
        Adjust for these of the features, given as for `anchor`. Each becomes a covariate with a term for
        each level, and stays in the search: its main effect vanishes, and its interactions remain.
    structure
        Ancestry and kinship are estimated from the genotypes behind the features, or else from the features
        themselves. Give other genotypes of the same samples to use those, or False to estimate neither.
    kinship
        A KING table, or a sparse relationship matrix from GCTA or SAIGE, in place of estimated kinship.
    loco
        regenie's step 1 predictions.
    order
        The number of features in a combination, up to 6: `2`, `"1-4"` or a sequence. By default 2, or the
        lengths of the `combinations`.
    score
        `"ig"` for information gain, as the deviance D, or `"ba"` for balanced accuracy.
    n_permutations
        The null draws behind `z`, `p_adj` and `p_study`; 0 for none. The interaction tests need none.
    null
        `"complete"` draws scan every combination. `"sampled"` draws scan a sample of them, and a fitted
        tail stands for the rest. `"auto"` samples only where complete draws would be costly.
    alpha
        The error rate: a corrected p is significant if it is at most this.
    scale
        The scale that decides the verdict: `"raw"`, `"rank"` or `"log"` for a quantitative trait, and
        `"odds"`, `"probit"` or `"risk"` for a binary one. By default an `interaction` must hold on every
        scale that is tried.
    folds
        The number of stratified folds (0 for none), or each sample's fold. By default 10.
    top
        The rows kept for each order, by score and again by gain. Interactions are found whatever it is.
    pointwise
        The draws behind `p_perm`, the uncorrected p of each order's ten leading rows.
    follow_up
        Whether to search for interactions, and give verdicts, signals and cell tables.
    seed
        It decides the draws and the folds.
    screen
        Combine only this many features, the best alone, chosen anew in every draw and fold.
    anchor, between
        Search only combinations with one of these features, or pairs across two sets. Each set is given
        as names or as files of names. Letter case may differ, and `LDLR` finds `LDLR(ENSG00000130164)`.
    combinations
        Search only these: sequences of names, or a file with one combination on each line.
    exposure
        A category for each sample, such as `read_column` gives. It is combined with each feature, or with
        each `anchor`.
    out, force, report
        Save the run in this folder, as the command line does; whether to replace a finished run there;
        and whether to write the report.
    min_count
        Show no count of fewer people than this in the report and figures. See `write_report`.
    save_burdens
        Also write `burdens.tsv` in `out`: each sample's features, trait and covariates.
    dry_run
        Only count the work, and estimate its time and memory.
    resume
        Continue the stopped run in `out`.
    part, merge
        Search only part I of N, given as `(I, N)` or `"I/N"`, and save it in `out`. When all have run,
        call `scan` once more with the same features and settings, and with their folders as `merge`.
    threads, client
        Run on this many threads, or on a Dask cluster. Neither changes a result.
    max_hours, max_memory_gb
        A search that is estimated to take more is refused. By default the memory is what this process may
        use: the machine's, or less in a container or a job.
    progress
        It is called with a stage's name and the share of it that is done.

    Returns
    -------
    Result
        The tables and the record of the run. A dry run returns an `Estimate`, and one part returns None.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> snps = rng.binomial(2, 0.5, (600, 12))
    >>> cases = rng.random(600) < np.where((snps[:, 3] == 1) ^ (snps[:, 7] == 1), 0.7, 0.3)
    >>> scan(snps, cases).table.loc[0, ["feature_1", "feature_2", "verdict"]].tolist()
    ['3', '7', 'interaction']
    """
    has_columns = isinstance(trait, pd.DataFrame) and trait.shape[1] > 1
    if has_columns or (isinstance(trait, list | tuple) and any(isinstance(each, Trait) for each in trait)):
        raise InputError("scan takes one trait. Give several to scan_traits.")
    keywords = dict(locals())
    return analyse(_inputs(features, [trait], keywords)[0], *_settings(keywords))


def scan_traits(
    features: Features | Matrix | Callable[[Trait], Features],
    traits: Sequence[Trait] | pd.DataFrame,
    **keywords: Any,
) -> TraitResults | Any:
    """Run `scan` for each of several traits, decoding the genotypes once, and correct across the traits.

    Each trait has its own samples, frequencies and QC, and gets the scores that it would get alone.

    Parameters
    ----------
    features
        A function that makes a trait's features, such as `lambda trait: collapse(genotypes, trait)`. Or
        features as `scan` takes them; those from `collapse` or `snp_features` are made anew for each trait.
    traits
        Several from `read_trait`; or a DataFrame with a column of values for each trait.
    **keywords
        Any of `scan`'s. `out` gets a run folder for each trait, and `traits.tsv`.

    Returns
    -------
    TraitResults
        Each trait's `Result` by its name, and their summary as `.table`. A dry run returns an `Estimate`
        for all traits together, and one part returns None.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> snps = rng.binomial(2, 0.5, (600, 12))
    >>> traits = pd.DataFrame({"a": rng.normal(size=600), "b": rng.random(600) < 0.5})
    >>> scan_traits(snps, traits, n_permutations=99).table["trait"].tolist()
    ['a', 'b']
    """
    arguments = signature(scan).bind(features, traits, **keywords)
    arguments.apply_defaults()
    given = [column for _, column in traits.items()] if isinstance(traits, pd.DataFrame) else traits
    if not isinstance(given, list | tuple) or not given:
        raise InputError(
            "Give the traits as a list of what read_trait returns, or as the columns of a DataFrame."
        )
    each_trait = _inputs(features, given, arguments.arguments, anew=True)
    return analyse_traits(each_trait, *_settings(arguments.arguments))


def _inputs(
    features: Any, traits: Sequence[Any], keywords: dict[str, Any], *, anew: bool = False
) -> list[Inputs]:
    """Return each trait's inputs, given all of `scan`'s keywords. `anew` makes the features for each."""
    columns = {} if keywords["exposure"] is None else {"exposure": keywords["exposure"]}
    columns |= {"folds": keywords["folds"]} if _is_column(keywords["folds"]) else {}
    coding = {name: keywords[name] for name in ("covariates", "trait_type", "case", "event")}
    files = StructureFiles.from_keywords(keywords["structure"], keywords["kinship"], keywords["loco"])
    can_be_made = callable(features) or getattr(features, "remake", None)
    make = made_for if anew and can_be_made else in_memory
    return [
        replace(make(features, each, columns, **coding), structure=files, paths=files.paths)
        for each in traits
    ]


def _settings(keywords: dict[str, Any]) -> tuple[SearchSettings, Execution]:
    values = keywords | {
        "orders": keywords["order"],
        "folds": 0 if _is_column(keywords["folds"]) else keywords["folds"],
        "exposure": None if keywords["exposure"] is None else "exposure",
    }
    values = {name: value for name, value in values.items() if value is not None}
    values["given"] = tuple(values.keys() & {"orders", "folds", "anchor"})
    return _made_from(SearchSettings, values), _made_from(Execution, values)


def _is_column(value: Any) -> bool:
    return value is not None and not isinstance(value, int | np.integer)


def _made_from(settings_class: Any, given: dict[str, Any]) -> Any:
    return settings_class(
        **{name: given[name] for name in settings_class.__dataclass_fields__ if name in given}
    )
