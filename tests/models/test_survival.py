"""Cox regression against lifelines and statsmodels, and the reading of a time to an event."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from scipy.stats import binom, binomtest, chi2
from statsmodels.duration.hazard_regression import PHReg

import gxgscan as gx
from gxgscan.errors import InputError
from gxgscan.io.traits import trait_from_values
from gxgscan.models import fit_null_model
from gxgscan.models.cells import Cells
from gxgscan.models.cox import signed_times
from gxgscan.models.survival import SURVIVAL, bernoulli_trials, expected_events
from gxgscan.settests import SetTester
from gxgscan.settings import SetSettings
from tests.models.traits import model_of

pytestmark = pytest.mark.filterwarnings("ignore::Warning:lifelines")


def cohort(seed=0, n=600, *, ties=False, highest=1, pair=0.5):
    rng = np.random.default_rng(seed)
    a, b = rng.binomial(highest, 0.4, (2, n))
    age, sex = rng.normal(50, 8, n) + 3 * a, rng.integers(2, size=n)
    time = rng.exponential(np.exp(-(0.3 * a - 0.4 * b + pair * a * b + 0.04 * (age - 50))))
    end = rng.exponential(1 + sex)
    seen = np.minimum(time, end)
    columns = {"a": a, "b": b, "age": age, "sex": sex, "died": (time <= end).astype(int)}
    return pd.DataFrame(columns | {"time": np.floor(4 * seen) if ties else seen})


def fitted(people, **options):
    values = signed_times(people["time"].to_numpy(), people["died"].to_numpy() == 1)
    model = model_of(values, people[["age", "sex"]], family=SURVIVAL, **options)
    regression = model.regression(Cells.of(people[["a", "b"]].to_numpy(np.int8).T[None]))
    return model, regression, regression.compare(regression.contrasts)


def estimates(people):
    model, regression, test = fitted(people)
    return [
        {name: each[0] for name, each in table.items()}
        for table in SURVIVAL.estimates(model, regression, test)
    ]


def lifelines(people, formula):
    return CoxPHFitter().fit(people, "time", "died", formula=formula, fit_options={"r_precision": 1e-13})


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("highest", [1, 2])
def test_the_product_and_the_test_equal_lifelines(ties, highest):
    people = cohort(ties=ties, highest=highest)
    people.loc[::17, "a"] = -1
    called, lower = people[people["a"] >= 0].assign(ab=lambda p: p["a"] * p["b"]), "C(a) + C(b) + age + sex"
    _, effects = estimates(people)
    theirs = lifelines(called, f"{lower} + ab").summary.loc["ab"]
    assert [effects["beta"], effects["se"]] == pytest.approx([theirs["coef"], theirs["se(coef)"]], rel=1e-4)
    full, reduced = (lifelines(called, each).log_likelihood_ for each in (f"{lower} + C(a):C(b)", lower))
    assert fitted(people)[2].p[0] == pytest.approx(chi2.sf(2 * (full - reduced), highest**2), rel=1e-3)


def test_hazard_ratios_and_rates():
    people = cohort(ties=True).assign(cell=lambda p: 2 * p["a"] + p["b"])
    cells, _ = estimates(people)
    theirs = lifelines(people, "C(cell) + age + sex").summary.filter(like="cell", axis=0)
    for ours, name in {"hazard_ratio": "", "hr_lower": " lower 95%", "hr_upper": " upper 95%"}.items():
        assert cells[ours][1:] == pytest.approx(theirs[f"exp(coef){name}"].to_numpy(), rel=1e-4)
    sums = people.groupby("cell")[["died", "time"]].sum()
    assert cells["estimate"] == pytest.approx((sums["died"] / sums["time"]).to_numpy())


def test_an_offset_and_the_residuals_equal_statsmodels():
    people, offset = cohort(), np.random.default_rng(1).normal(0, 0.5, 600)
    model, regression, test = fitted(people, offset=offset)
    design = people[["age", "sex", "a", "b"]].assign(ab=people["a"] * people["b"]).to_numpy()
    theirs = PHReg(people["time"], design, people["died"], offset=offset, ties="efron").fit()
    assert np.ravel(regression.product_effect(test)) == pytest.approx(
        [theirs.params[-1], theirs.bse[-1]], 1e-4
    )
    slopes = PHReg(people["time"], design[:, :2], people["died"], offset=offset).fit().params
    hazards, at_risk = (
        np.exp(design[:, :2] @ slopes + offset),
        np.less_equal.outer(*[people["time"].to_numpy()] * 2),
    )
    expected = hazards * ((people["died"].to_numpy() / (at_risk @ hazards)) @ at_risk)
    assert expected_events(model) == pytest.approx(expected, rel=1e-4)
    residuals = people["died"].to_numpy() - expected
    assert model.response == pytest.approx(residuals / residuals.std(), abs=1e-4)


def test_a_cell_without_events_has_a_test_and_a_limit_but_no_coefficient():
    people = cohort()
    both = (people["a"] & people["b"]) == 1
    people.loc[both, "died"] = 0
    cells, effects = estimates(people)
    assert np.isnan([effects["beta"], effects["se"]]).all()
    assert cells["hazard_ratio"][3] == cells["hr_lower"][3] == 0 < cells["hr_upper"][3] < 0.2
    without = lifelines(people[~both], "a + b + age + sex").log_likelihood_
    statistic = 2 * (without - lifelines(people, "a + b + age + sex").log_likelihood_)
    assert fitted(people)[2].statistic[0] == pytest.approx(statistic, abs=1e-2)


def test_few_events_get_the_exact_interval():
    """With one time for everyone and hardly any events, the cells are Poisson counts with known sizes."""
    n = np.array([40_000, 4000, 4000, 400])
    events, cell = np.array([40, 12, 11, 3]), np.repeat(np.arange(4), n)
    died = np.concatenate([np.arange(size) < count for size, count in zip(n, events, strict=True)])
    people = pd.DataFrame({"a": cell // 2, "b": cell % 2, "age": 0, "sex": 0, "died": died, "time": 1.0})
    cells, effects = estimates(people)
    limits = np.array(binomtest(3, 43).proportion_ci())
    assert [cells["hr_lower"][3], cells["hr_upper"][3]] == pytest.approx(
        100 * limits / (1 - limits), rel=0.01
    )
    assert effects["beta_lower"] < effects["beta"] - 2.2 * effects["se"]


def test_the_fast_stand_in_is_close():
    model, regression, test = fitted(cohort(n=3000, pair=0.3))
    fast = SURVIVAL.approximate(model).regression(regression.cells)
    assert fast.compare(fast.contrasts).statistic == pytest.approx(test.statistic, rel=0.2)


def test_bernoulli_trials_have_the_residuals_variance():
    model, samples = fitted(cohort())[0], np.arange(0, 600, 7)
    owners, chances, size = bernoulli_trials(model, samples)
    assert np.bincount(owners, chances * size**2, len(samples)) == pytest.approx(model.variances[samples])


def test_set_tests_hold_their_level_with_rare_events_and_rare_variants():
    rng, n, n_genes = np.random.default_rng(0), 5000, 1000
    age = rng.normal(size=n)
    time, end = rng.exponential(np.exp(4.3 - 0.4 * age)), rng.uniform(0, 2, n) * np.exp(0.5 * age)
    model = model_of(signed_times(np.minimum(time, end), time < end), age, family=SURVIVAL)
    tester = SetTester(model, SetSettings(("burden",)))
    found = pd.DataFrame(tester.test((rng.random((3, n)) < 0.001).astype(np.int8)) for _ in range(n_genes))
    allowed = binom.isf(0.001, n_genes, 0.002)
    assert (found["p_burden"] <= 0.002).sum() <= allowed < (found["p_burden_asymptotic"] <= 0.002).sum()


@pytest.mark.parametrize("repeated", ["time", "died"])
def test_a_covariate_that_repeats_the_trait_is_refused(repeated):
    people = cohort()
    trait = trait_from_values(people["time"], people[[repeated]].to_numpy(), event=people["died"])
    with pytest.raises(InputError, match="predict the events perfectly"):
        fit_null_model(trait)


def table(times, events, name="status"):
    cells = {"IID": list("abcd"), "years": times.split(), name: events.split()}
    return pd.DataFrame(cells)


@pytest.mark.parametrize(
    ("events", "options"),
    [
        ("1 0 0 NA", {}),
        ("2 1 1 -9", {}),
        ("Dead alive ALIVE NA", {}),
        ("TRUE FALSE FALSE NA", {}),
        ("relapse censored censored NA", {}),
        ("1 0 2 NA", {"case": 1}),
        ("0 1 1 NA", {"case": "0"}),
    ],
)
def test_events_are_read(events, options):
    trait = gx.read_trait(table("0 2.5 0 1", events), "years", event="Status", **options)
    assert trait.values.tolist() == [0, -2.5, 0]
    assert (trait.family, trait.event, trait.n_events) == (SURVIVAL, "status", 1)


@pytest.mark.parametrize(
    ("times", "events", "options", "message"),
    [
        ("1 -2 3 4", "1 0 0 1", {}, "is negative"),
        ("2020-01-01 2020-02-01 2020-03-01 NA", "1 0 0 1", {}, "Subtract the starting date"),
        ("1 2 3 4", "0 0 0 0", {}, "nobody had the event"),
        ("NA 2 3 4", "1 0 0 0", {}, "None of the 3 samples"),
        ("1 2 3 4", "0 1 2 1", {}, "Say which marks the event"),
        ("1 2 3 4", "0 1 0 1", {"event": "censored"}, "Say which marks the event"),
        ("1 2 3 4", "0 1 0 1", {"case": "3"}, "Give one as `case`"),
        ("1 2 3 4", "0 1 0 1", {"trait_type": "binary"}, "leave out `trait_type`"),
        ("1 2 3 4", "0 1 0 1", {"covariates": "status"}, "is the event, so it cannot be a covariate"),
    ],
)
def test_bad_times_and_events_are_refused(times, events, options, message):
    options = {"event": "status"} | options
    with pytest.raises(InputError, match=message):
        gx.read_trait(table(times, events, options["event"]), "years", **options)


def test_a_cell_with_few_events_gets_bartletts_correction():
    people = cohort(n=300, pair=1.0)
    people.loc[people.index[people["a"] * people["b"] == 1][3:], "b"] = 0
    model, _, test = fitted(people)
    full, reduced = (lifelines(people, f"a {joined} b + age + sex").log_likelihood_ for joined in "*+")
    cells = people.assign(expected=expected_events(model)).groupby(["a", "b"])[["died", "expected"]].sum()
    events = cells.max(axis=1).to_numpy()
    excess = np.average((events < 10) * (1 / events + 1 / events**2) / 6, weights=1 / events)
    assert excess > 0.03
    assert test.statistic[0] == pytest.approx(2 * (full - reduced) / (1 + excess), rel=1e-3)
