"""Error rates in cohorts with faults, and the power that is left there beside the oracle's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

from numpy.random import Generator, default_rng

from verification import faults
from verification.mice import related_mice, why_no_mice
from verification.scenarios import ERROR_RATE, N_PERMUTATIONS, Scenario, has_interaction
from verification.trial import SNP_PAIR, Trial

FALSE_INTERACTION, FALSE_HIT, PLANTED_PAIR = "fault: any interaction", "fault: any hit", "fault: planted pair"
SHARE_OF_ORACLE = 0.85


@dataclass(frozen=True)
class Fault:
    """A study with a fault. It is run without an interaction for errors, and with one for power."""

    name: str
    study: Callable[[Generator, float], Trial]
    size: float
    """The size of the planted pair. It was set from the oracle's power alone, to make that 75% to 90%."""
    nothing_acts: bool = False
    """No feature has an effect, so any hit is false too."""
    needs_public_data: bool = False
    needs: Callable[[], str | None] | None = None

    def trial(self, seed: int, size: float) -> Trial:
        return self.study(default_rng(seed), size)

    def scenarios(self) -> list[Scenario]:
        @cache
        def false_findings(seed: int) -> tuple[bool, bool]:
            table = self.trial(seed, 0).scan(seed, N_PERMUTATIONS * self.nothing_acts).table
            return has_interaction(table), bool((table["p_study"] <= ERROR_RATE).any())

        row = partial(Scenario, name=self.name, needs_public_data=self.needs_public_data, needs=self.needs)
        null = partial(row, at_most=ERROR_RATE, same_runs_as=f"fault {self.name}")
        rows = [null(FALSE_INTERACTION, happens=lambda seed: false_findings(seed)[0])]
        if self.nothing_acts:
            rows.append(null(FALSE_HIT, happens=lambda seed: false_findings(seed)[1]))
        planted = row(
            PLANTED_PAIR,
            happens=lambda seed: self.trial(seed, self.size).gxgscan_finds(seed),
            reference=lambda seed: self.trial(seed, self.size).oracle_finds(),
            at_least=SHARE_OF_ORACLE,
            replicate_share=1 / 3,
        )
        return [*rows, planted]


_real = partial(Fault, needs_public_data=True)
_snps = partial(faults.all_at_once, genes=False)
_genes = partial(faults.all_at_once, genes=True)

FAULTS = [
    Fault("related mice, quantitative", related_mice, 0.12, needs=why_no_mice),
    Fault("related mice, binary", partial(related_mice, binary=True), 0.167, needs=why_no_mice),
    Fault("identical twins", partial(faults.relatives, twins=True), 0.191, nothing_acts=True),
    Fault("sibships of four", partial(faults.relatives, twins=False), 0.156, nothing_acts=True),
    Fault("two populations, no covariates", faults.two_populations, 0.125, nothing_acts=True),
    Fault("effect differs by population", faults.effect_differs_by_population, 0.102),
    Fault("effect differs by sex", faults.effect_differs_by_sex, 0.0881),
    Fault("founder allele", faults.founder_allele, 0.0798),
    _real("strong SNP, typed, long-range LD", partial(faults.strong_snp, typed=True, placed=True), 0.053),
    _real("strong SNP, untyped, no positions", partial(faults.strong_snp, typed=False, placed=False), 0.053),
    Fault("a third of carriers shifted", faults.some_carriers_shifted, 1.33),
    Fault("spread grows with alleles", faults.spread_grows_with_alleles, 0.162),
    Fault("few exposed, twice the spread", faults.few_exposed, 1.02),
    Fault("few cases carry many variants", faults.few_cases_carry_many, 3.18, nothing_acts=True),
    Fault("cases carry 20% more variants", faults.cases_carry_more, 1.93, nothing_acts=True),
    Fault("probit risk", faults.probit_risk, 0.135),
    Fault("trait with a floor", faults.trait_with_a_floor, 0.215),
    Fault("counts that multiply", faults.counts_that_multiply, 0.21),
    Fault("curved covariate", faults.curved_covariate, 0.029),
    Fault("only the tails genotyped", faults.only_tails_genotyped, 0.148, nothing_acts=True),
    _real("combined, SNPs, quantitative", partial(_snps, binary=False), 0.138),
    _real("combined, SNPs, binary", partial(_snps, binary=True), 0.195),
    _real("combined, genes, quantitative", partial(_genes, binary=False), 0.137),
    _real("combined, genes, binary", partial(_genes, binary=True), 0.213),
    _real("combined, SNPs, binary, none acts", partial(_snps, binary=True, features_act=False), 0.156, True),
    _real(
        "combined, genes, quantitative, none acts",
        partial(_genes, binary=False, features_act=False),
        0.12,
        True,
    ),
]
COSTS = [
    Fault("probit risk, the two main effects", partial(faults.probit_risk, pair=SNP_PAIR), 0.185),
    Fault(
        "trait with a floor, the two main effects", partial(faults.trait_with_a_floor, pair=SNP_PAIR), 0.209
    ),
    Fault(
        "each SNP is a fifth of the covariate", partial(faults.curved_covariate, share=0.2, n=3000), 0.0944
    ),
]
"""Pairs that look much like the fault itself. Only a test that is told the truth can keep them apart from it,
so their power is measured, but has no mark."""
SCENARIOS = [scenario for fault in FAULTS for scenario in fault.scenarios()]
SCENARIOS += [replace(each.scenarios()[-1], group="fault: cost of a guard", at_least=0) for each in COSTS]
