"""Which combinations a run searches, given its anchors, its exposure and its common SNPs."""

from __future__ import annotations

from dataclasses import replace

from gxgscan.data import Features
from gxgscan.errors import InputError
from gxgscan.features.exposures import with_exposure
from gxgscan.features.pathways import pair_pathways
from gxgscan.features.targets import find_targets
from gxgscan.inputs import Inputs
from gxgscan.settings import SearchSettings


def restrict_search(
    features: Features, settings: SearchSettings, inputs: Inputs
) -> tuple[Features, SearchSettings]:
    """Add any exposure to the features, and state every restriction by the features' exact names.

    Anchors are searched against all features, unless an exposure or common SNPs were given as their
    partners. Without anchors, an exposure is searched against all, and burdens against common SNPs.
    If 1 is the only order, the anchors are tested alone.
    """
    features, exact = find_targets(features, replace(settings, exposure=None))
    names, kinds = features.table["feature"], features.table["kind"]
    exposure: tuple[str, ...] = ()
    if settings.exposure:
        features = with_exposure(features, inputs.columns["exposure"])
        exposure = (features.names[-1],)
        if features.exposure is not None and max(settings.orders) > 2:
            raise InputError(
                f"The continuous exposure {exposure[0]} is tested with one feature at a time, so `order` can "
                "be at most 2. For a higher order, group it into a few categories."
            )
    if exact.anchor and (exposure or inputs.genes_against_snps):
        if max(settings.orders) != 2:
            raise InputError(
                f"Beside `{'exposure' if exposure else 'common_snps'}`, each `anchor` is searched in pairs. "
                "Give `order=2` or `order=1-2`."
            )
        # Partners are of another kind, so an anchor that is itself a common SNP goes with the burdens.
        anchor_kinds = set(kinds[names.isin(exact.anchor)])
        is_partner = kinds.map(lambda kind: bool(anchor_kinds - {kind}))
        is_partner &= inputs.genes_against_snps or (kinds == "pathway")
        exact = replace(exact, anchor=None, between=(exact.anchor, (*names[is_partner], *exposure)))
    elif exposure:
        if settings.orders == (1,):
            features = features.noting(
                [f"At order 1, {exposure[0]} and every feature are each tested alone."]
            )
        exact = replace(exact, anchor=exposure)
    elif exact.anchor and settings.orders == (1,):
        exact = replace(exact, anchor=None, combinations=tuple((name,) for name in exact.anchor))
    elif inputs.genes_against_snps and not exact.restrictions:
        exact = replace(exact, between=(tuple(names[kinds != "snp"]), tuple(names[kinds == "snp"])))
    return pair_pathways(features, exact), exact
