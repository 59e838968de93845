"""gxgscan sets"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gxgscan.cli.options import (
    CohortOptions,
    GeneFiles,
    MaxMaf,
    Out,
    QcOptions,
    Seed,
    Threads,
    WeightOptions,
    gene_option,
    given,
    split_names,
)
from gxgscan.cli.progress import say, show_progress
from gxgscan.cli.simulate import ReplaceOutput

if TYPE_CHECKING:
    from gxgscan.data import Trait
    from gxgscan.settests import SetResult

_tests = partial(Option, rich_help_panel="Tests")
_ROWS_SHOWN = 10


def sets(
    cohort: CohortOptions,
    weights: WeightOptions,
    qc: QcOptions,
    out: Out,
    genes: GeneFiles = None,
    max_maf: MaxMaf = 0.01,
    pairs: Annotated[
        Path | None,
        gene_option(
            "--pairs", "--combinations", metavar="FILE", help="Test these gene pairs, one to a line."
        ),
    ] = None,
    tests: Annotated[str, _tests(metavar="NAMES", help="The tests to run.")] = "burden,skat,skato,spa",
    beta: Annotated[
        tuple[float, float],
        _tests(metavar="A B", help="Weight by this beta density of the MAF; 1 1 for none."),
    ] = (1, 25),
    permutations: Annotated[int, _tests(metavar="N", help="Null draws for SPA.")] = 1000,
    seed: Seed = 1,
    threads: Threads = None,
    force: ReplaceOutput = False,
) -> None:
    """Burden, SKAT, SKAT-O and SPA tests, per gene or per listed gene pair.

    Every rare variant of a gene counts, unless --classes, --mask or --conservation chooses some.
    """
    from gxgscan.io.tables import read_rows
    from gxgscan.qc import QcSettings
    from gxgscan.settests import SetResult, set_tests

    SetResult.check_folder(out, force=force)
    genotypes, trait = cohort.cohort().open(threads)
    options: dict[str, Any] = given(weights) | {"genes": genes, "max_maf": max_maf}
    if weights.classes or weights.mask:
        options["scheme"] = "functional"
    elif weights.conservation or weights.threshold is not None:
        options["scheme"] = "conservation"
    with show_progress() as progress:
        result = set_tests(
            genotypes,
            trait,
            pairs=None if pairs is None else read_rows(pairs),
            tests=split_names(tests.lower().replace("-", "")),
            beta=beta,
            n_permutations=permutations,
            seed=seed,
            qc=replace(QcSettings.for_genes(), **given(qc)),
            progress=progress,
            **options,
        )
    result.save(out, force=force)
    _summarise(result, trait)
    say(f"Every set is in {out / 'sets.tsv'}.")


def _summarise(result: "SetResult", trait: "Trait") -> None:
    from gxgscan.result.account import account_of_samples, as_text, describe_trait
    from gxgscan.result.words import counted, format_p
    from gxgscan.settests.tester import TESTS
    from gxgscan.settings import SIGNIFICANCE

    counts, table = result.run["counts"], result.table
    analysed = describe_trait(trait) | {"samples": counts["samples"], "cases": counts["cases"]}
    left_out = result.excluded.query("kind != 'sample'").groupby(["kind", "reason"], sort=False)
    dropped = [
        ("Left out", f"{counted(len(rows), 'set' if kind == 'feature' else str(kind))}: {reason}")
        for (kind, reason), rows in left_out
    ]
    say(as_text(account_of_samples(counts, analysed) + dropped))
    significant = (table["p_adj"] <= SIGNIFICANCE).sum()
    print(f"Significant, corrected for all sets and tests: {significant:,} of {counted(len(table), 'set')}.")
    p_columns = ["p_adj", *(f"p_{name}" for name in TESTS if f"p_{name}" in table)]
    head = table.head(_ROWS_SHOWN)
    print(head[["set", "n_variants", "carriers"]].join(head[p_columns].map(format_p)).to_string(index=False))
