"""Large runs: a cluster, saved blocks and targeted searches."""

from dataclasses import replace

import gxgscan as gx
from benchmarks import workloads
from benchmarks.timing import THREADS


def _scan(workload, cohort, **options):
    options = workload.settings | {"follow_up": False, "threads": THREADS} | options
    return gx.scan(cohort.features, cohort.trait, **options)


def _search_seconds(workload, cohort, **options):
    return _scan(workload, cohort, **options).run["seconds"]["search"]


def cluster(options):
    """A run of a minute or two on threads, with its blocks saved, and on two Dask workers."""
    folder = options.scratch
    from distributed import Client

    workload = replace(workloads.PERMUTATIONS, n_features=11_000)
    cohort, warm_up = workload.simulate(), workloads.PERMUTATIONS.simulate()
    yield "Where", "Search, s", "Rate, against threads"
    on_threads = _search_seconds(workload, cohort)
    yield "two threads", on_threads, 1
    seconds = _search_seconds(workload, cohort, out=folder / "run", report=False)
    yield "two threads, saving blocks", seconds, on_threads / seconds
    with Client(n_workers=THREADS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        _search_seconds(workload, warm_up, client=client)
        seconds = _search_seconds(workload, cohort, client=client)
    yield "two Dask workers", seconds, on_threads / seconds


def targeted(options):
    """Targeted searches among the exome workload's genes."""
    cohort = workloads.EXOME.simulate()
    genes = cohort.features.names
    yield "Search", "Pairs", "Search, s", "Microseconds a pair"
    for name, target in [
        ("10 anchors", {"anchor": genes[:10]}),
        ("100 anchors", {"anchor": genes[:100]}),
        ("1,000 anchors", {"anchor": genes[:1000]}),
        ("300 against 300", {"between": (genes[:300], genes[300:600])}),
        ("3,000 against 3,000", {"between": (genes[:3000], genes[3000:6000])}),
        ("a list", {"combinations": list(zip(genes[:9000], genes[9000:], strict=True))}),
    ]:
        run = gx.scan(cohort.features, cohort.trait, follow_up=False, threads=THREADS, **target).run
        pairs, seconds = run["counts"]["combinations"]["2"], run["seconds"]["search"]
        yield name, f"{pairs:,}", seconds, 1e6 * seconds / pairs
