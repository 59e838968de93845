"""All that follows from the markers alone."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gxgscan.data import Codes, Integers
from gxgscan.models import single_threaded_algebra
from gxgscan.models.mixed import DENSE_SAMPLES
from gxgscan.settings import Progress
from gxgscan.structure.ancestry import FEWEST_REGIONS, Components, find_components
from gxgscan.structure.markers import FEWEST_SAMPLES, is_widespread, prune, spans_chromosomes
from gxgscan.structure.relatives import MOST_SAMPLES, SampleComparison, compare_samples

STAGE = "Estimating ancestry and kinship"
FEWEST_MARKERS = 20
MANY_COMPONENTS = 10
"""So many components describe large families or lines, for which the mixed model is the better tool."""
GAP = 2.0
"""Of many components, only those before a fall by this factor remain covariates."""
DISTANT_SHARE = 0.02
"""Beyond this `SampleComparison.distant_share`, the close pairs alone do not describe the cohort."""


@dataclass(frozen=True, eq=False)
class StructureEstimate:
    """What the markers show of ancestry and kinship, whatever the trait."""

    n_markers: int
    """The number of markers left after pruning."""
    components: Components | None = None
    """None if the markers cannot tell."""
    comparison: SampleComparison | None = None
    """None if the samples were not compared."""
    all_related: bool = False


def estimate_structure(
    codes: Codes, chromosomes: Integers, seek_relatives: bool, threads: int, progress: Progress | None
) -> StructureEstimate:
    """Estimate ancestry and kinship from markers x samples."""
    n_markers, n_samples = codes.shape
    if n_markers < FEWEST_MARKERS or n_samples < FEWEST_SAMPLES:
        return StructureEstimate(n_markers)

    def report(share: float) -> None:
        if progress:
            progress(STAGE, share)

    with single_threaded_algebra():
        report(0.0)
        rows, regions = prune(codes, chromosomes, threads)
        found, pruned = StructureEstimate(len(rows)), codes if len(rows) == n_markers else codes[rows]
        if len(rows) >= FEWEST_MARKERS and regions.max() + 1 >= FEWEST_REGIONS:
            report(0.1)
            components = find_components(pruned, regions, threads)
            if len(components) or is_widespread(np.bincount(regions)):
                found = replace(found, components=components)
            report(0.3)
            if seek_relatives and n_samples <= MOST_SAMPLES:
                if has_many := len(components) >= MANY_COMPONENTS and n_samples <= DENSE_SAMPLES:
                    components = _before_last_gap(components)
                comparison = compare_samples(
                    pruned, regions, components, threads, lambda share: report(0.3 + 0.69 * share)
                )
                if comparison:
                    # Without chromosomes, weak LD between the halves could pass for distant kinship.
                    is_sure = has_many or len(comparison.pairs) > 0 or spans_chromosomes(chromosomes)
                    all_related = is_sure and comparison.distant_share > DISTANT_SHARE
                    if len(comparison.pairs) > n_samples / 2:
                        all_related |= bool(np.bincount(comparison.pairs.families()).max() > n_samples / 2)
                    found = StructureEstimate(len(rows), components, comparison, all_related)
        report(1.0)
    return found


def _before_last_gap(components: Components) -> Components:
    strengths = components.strengths[:MANY_COMPONENTS]
    gaps = np.flatnonzero(strengths[:-1] > GAP * strengths[1:])
    return components.where(slice(gaps.max(initial=-1) + 1))
