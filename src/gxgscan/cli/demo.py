"""`gxgscan demo`"""

import shlex

from gxgscan.cli.options import Force, NoReport, Out, Seed, Threads
from gxgscan.cli.progress import say


def demo(
    out: Out, seed: Seed = 1, force: Force = False, no_report: NoReport = False, threads: Threads = None
) -> None:
    """Simulate a small exome cohort as ordinary files, and search it."""
    from gxgscan.cli import main
    from gxgscan.result.folder import prepare_folder
    from gxgscan.result.words import combination_label, listed
    from gxgscan.simulate import demo_cohort

    prepare_folder(out, force=force)
    cohort = demo_cohort(seed)
    files, truth = cohort.write(out / "input", force=force), cohort.truth
    arguments = ["genes", str(files["genotypes"]), "--pheno", str(files["pheno"]), "--trait", truth["trait"]]
    arguments += ["--covariates", ",".join(truth["covariate_names"]), "--out", str(out)]
    arguments += ["--force"] * force + ["--no-report"] * no_report
    arguments += ["--threads", str(threads)] if threads else []
    say(
        f"Simulated a cohort in {out / 'input'}. Planted: the pair {combination_label(truth['causal'])}, "
        f"and {listed(truth['main_effects'])} with only a main effect."
    )
    print(f"{shlex.join(['gxgscan', *arguments])}\n", flush=True)
    main(arguments)
