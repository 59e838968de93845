"""Which combinations a run searches, given its anchors, its exposure and its common SNPs."""

from __future__ import annotations

from dataclasses import replace

from gxgscan.data import Features
from gxgscan.features.arrays import with_exposure
from gxgscan.features.targets import find_targets
from gxgscan.inputs import Inputs
from gxgscan.settings import SearchSettings


def restrict_search(
    features: Features, settings: SearchSettings, inputs: Inputs
) -> tuple[Features, SearchSettings]:
    """Add any exposure to the features, and state every restriction by the features' exact names.

    Anchors are searched against all features, unless an exposure or common SNPs were given as their
    partners. Without anchors, an exposure is searched against all, and burdens against common SNPs.
    """
    features, exact = find_targets(features, replace(settings, exposure=None))
    burdens, snps = _burdens_and_snps(features) if inputs.genes_against_snps else ((), ())
    exposure: tuple[str, ...] = ()
    if settings.exposure:
        features = with_exposure(features, inputs.columns["exposure"])
        exposure = (features.names[-1],)
    if exact.anchor:
        # An anchor that is itself a common SNP goes with the burdens.
        partners = [
            other for own, other in [(burdens, snps), (snps, burdens)] if set(exact.anchor) & set(own)
        ]
        if partners or exposure:
            exact = replace(exact, anchor=None, between=(exact.anchor, sum(partners, ()) + exposure))
    elif exposure:
        exact = replace(exact, anchor=exposure)
    elif snps and not exact.restrictions:
        exact = replace(exact, between=(burdens, snps))
    return features, exact


def _burdens_and_snps(features: Features) -> tuple[tuple[str, ...], tuple[str, ...]]:
    names, is_snp = features.table["feature"], features.table["kind"] == "snp"
    return tuple(names[~is_snp]), tuple(names[is_snp])
