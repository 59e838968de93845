"""A run's record as typed values. `Result.run` is the same record as the dictionary in `run.json`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from gxgscan.settings import SIGNIFICANCE


@dataclass(frozen=True)
class FamilyWording:
    """How summaries, reports and figures speak of the traits of one family."""

    name: str
    outcome: str
    """What a feature has an effect on."""
    estimate: str
    """What the `estimate` of a cell is."""
    estimate_label: str
    """The same as the label of an axis, where `{trait}` stands for the trait's name."""
    estimate_title: str
    effect_scale: str
    """The unit of `beta`."""
    effect_name: str
    """What is reported of an effect, where `{trait}` stands for the trait's name."""
    is_ratio: bool
    """Whether that is the exponential of `beta`."""
    cell_classes: tuple[str, str]
    """The names of a cell whose `high_risk` is true, and of one where it is false."""
    residuals: str
    """What the bars of a GMDR grid sum."""
    information_score: str
    null_model: str
    adjusted_draws: str
    """How null traits are made when there are covariates."""
    interaction_test: str
    hwe_samples: str
    """The end of a phrase that says in whom Hardy-Weinberg equilibrium is tested; empty for everyone."""


FAMILY_WORDINGS = {
    "binary": FamilyWording(
        name="binary",
        outcome="the odds of being a case",
        estimate="share of cases",
        estimate_label="Share of cases",
        estimate_title="Share of cases in each cell",
        effect_scale="log odds",
        effect_name="odds ratio",
        is_ratio=True,
        cell_classes=("high risk", "low risk"),
        residuals="how far each case lies above its predicted risk, and each control below",
        information_score="information gain (Yee et al., 2013)",
        null_model="logistic",
        adjusted_draws="drawn from that model, with the number of cases fixed",
        interaction_test="a Firth-penalised likelihood-ratio test",
        hwe_samples=" in controls",
    ),
    "quantitative": FamilyWording(
        name="quantitative",
        outcome="the trait",
        estimate="mean",
        estimate_label="Mean of {trait}",
        estimate_title="Trait mean in each cell",
        effect_scale="trait units",
        effect_name="difference in {trait}",
        is_ratio=False,
        cell_classes=("high trait", "low trait"),
        residuals="the transformed trait's residuals above and below zero",
        information_score="the between-cell sum of squares of the rank inverse-normal transformed trait",
        null_model="linear",
        adjusted_draws="shuffled within strata",
        interaction_test="a linear-model test",
        hwe_samples="",
    ),
    "survival": FamilyWording(
        name="survival",
        outcome="the hazard of the event",
        estimate="events per unit of time",
        estimate_label="Events per unit of time ({trait})",
        estimate_title="Rate of events in each cell",
        effect_scale="log hazard ratio",
        effect_name="hazard ratio",
        is_ratio=True,
        cell_classes=("high hazard", "low hazard"),
        residuals="the martingale residuals above and below zero",
        information_score="the between-cell sum of squares of the null Cox model's martingale residuals",
        null_model="Cox",
        adjusted_draws="shuffled among samples with a like chance of an event",
        interaction_test="a likelihood-ratio test in Cox regression, with Efron's rule for ties",
        hwe_samples="",
    ),
}


@dataclass(frozen=True, kw_only=True)
class Record:
    """What a run analysed, and with which settings. Each setting bears the name of its keyword."""

    trait: str
    """The trait's name."""
    family: FamilyWording
    trait_notes: list[str]
    """Those of `notes` that are about the trait's table, and so may name one of its values."""
    case_label: str | None
    control_label: str | None
    samples: int
    cases: int | None
    """None if the trait's family has no cases, and then `controls` is None too."""
    controls: int | None
    event: str | None
    """The column that says whether the event happened, if the trait is a time."""
    events: int | None
    searched: dict[int, int]
    """For each order, the number of combinations searched."""
    testable_pairs: int | None
    levels: dict[str, list[Any]]
    """For a feature with named levels, such as an exposure, the name of each level."""
    structure: dict[str, Any]
    """What was found of ancestry and relatives. Its `sentences` say so. It is empty for a run of format 1."""
    has_continuous_exposure: bool
    hubs: list[str]
    adjusted_for: list[str]
    """The features whose main effects the interaction tests were adjusted for."""
    lead_variants: list[str]
    """The significant variants that a test was adjusted for, if they lie near its features."""
    curved_covariates: list[str]
    is_complete: bool
    """Whether every combination that could have passed the interaction test was given it."""
    sampled_shares: dict[int, float]
    """With sampled draws, the share of each order's combinations that they scanned. Otherwise it is empty."""
    sampling_doubt: str | None
    """Why the tail that was fitted to sampled draws may be inaccurate, as a clause."""
    best_models: dict[str, Any]
    notes: list[str]
    command: list[str] | None
    """The words of the command line, or None for a run made in Python."""
    inputs: list[str]
    """The paths of the files read, as they were typed in `directory`."""
    directory: str
    versions: dict[str, str]

    # The settings of the search.
    orders: Sequence[int]
    score: str
    n_permutations: int
    folds: int
    top: int
    pointwise: int
    seed: int
    follow_up: bool
    alpha: float = SIGNIFICANCE
    scale: str | None = None
    null: str = "complete"
    screen: int | None = None
    anchor: Sequence[str] | None = None
    between: Sequence[Sequence[str]] | None = None
    combinations: Sequence[Sequence[str]] | None = None
    exposure: str | None = None
    covariates: Sequence[str] = ()
    condition: Sequence[str] = ()

    # The settings of quality control and collapsing, which are None if the run had no such step.
    qc: dict[str, Any] | None = None
    scheme: str | None = None
    bins: int | None = None
    max_maf: float | Sequence[float | str] | None = None
    cut_points: Sequence[float] | None = None
    classes: Sequence[str] | None = None
    mask: str | None = None
    where: str | None = None
    threshold: float | None = None
    within_gene: bool = False

    @property
    def effect_name(self) -> str:
        """What is reported of an effect, such as `odds ratio` or `difference in ldl`."""
        return self.family.effect_name.format(trait=self.trait)

    @classmethod
    def from_run(cls, run: dict[str, Any]) -> Record:
        trait, counts, known = run["trait"], run["counts"], {field.name for field in fields(cls)} - {"trait"}
        interactions = run.get("interactions") or {}
        null = run.get("null") or {}
        shares = null["share"] if null.get("method") == "sampled" else {}
        return cls(
            trait=trait["name"],
            family=FAMILY_WORDINGS[trait.get("family") or ("binary" if trait["binary"] else "quantitative")],
            trait_notes=trait.get("notes", []),
            case_label=trait.get("case_label"),
            control_label=trait.get("control_label"),
            samples=counts["samples"],
            cases=counts.get("cases"),
            controls=counts.get("controls"),
            event=trait.get("event"),
            events=counts.get("events"),
            searched={int(order): count for order, count in counts["combinations"].items()},
            testable_pairs=counts.get("testable_pairs"),
            levels=run.get("levels", {}),
            structure=run.get("structure") or {},
            has_continuous_exposure=bool((run.get("exposure") or {}).get("continuous")),
            hubs=[hub["feature"] for hub in run.get("hubs", [])],
            adjusted_for=interactions.get("adjusted_for", []),
            lead_variants=interactions.get("lead_variants", []),
            curved_covariates=interactions.get("curved_covariates", []),
            is_complete=interactions.get("complete", True),
            sampled_shares={int(order): share for order, share in shares.items()},
            sampling_doubt=null.get("doubt"),
            best_models=run.get("best_models", {}),
            notes=run.get("notes", []),
            command=run.get("command"),
            inputs=[each["path"] for each in run.get("inputs") or []],
            directory=run.get("directory", ""),
            versions=run["versions"],
            **{name: value for name, value in run["settings"].items() if name in known},
        )
