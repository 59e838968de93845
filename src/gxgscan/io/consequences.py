"""The words of annotators and group files for what a variant does, as Sequence Ontology terms and impacts."""

from __future__ import annotations

import re
from functools import lru_cache

from gxgscan.io.tables import name_key

UNRESOLVED = "allele_not_stated"
"""The consequence of an allele whose record had several, when the annotation does not say which it means."""
REFERENCE_ALLELE = "reference_allele"
"""The consequence of a minor allele that is REF: annotators describe only ALT."""

TERMS = {
    "HIGH": """transcript_ablation exon_loss_variant splice_acceptor_variant splice_donor_variant
        splice_site_variant stop_gained frameshift_variant stop_lost start_lost transcript_amplification
        feature_elongation feature_truncation rare_amino_acid_variant""",
    "MODERATE": """inframe_insertion inframe_deletion disruptive_inframe_insertion disruptive_inframe_deletion
        conservative_inframe_insertion conservative_inframe_deletion missense_variant
        protein_altering_variant""",
    "LOW": """splice_donor_5th_base_variant splice_region_variant splice_donor_region_variant
        splice_polypyrimidine_tract_variant incomplete_terminal_codon_variant initiator_codon_variant
        start_retained_variant stop_retained_variant synonymous_variant
        5_prime_UTR_premature_start_codon_gain_variant""",
    "MODIFIER": """allele_not_stated coding_sequence_variant mature_miRNA_variant 5_prime_UTR_variant
        3_prime_UTR_variant non_coding_transcript_exon_variant exon_variant intron_variant
        NMD_transcript_variant non_coding_transcript_variant""",
}
"""The Sequence Ontology terms of each impact, from the worst to the mildest, and our own `UNRESOLVED`."""
IMPACTS = tuple(TERMS)
_IMPACT = {term: impact for impact, terms in TERMS.items() for term in terms.split()}
_RANK = {term: rank for rank, term in enumerate(_IMPACT)}

_OTHER_NAMES = {
    "exon_loss_variant": "exon_deleted",
    "splice_acceptor_variant": "splice_site_acceptor",
    "splice_donor_variant": "splice_site_donor",
    "splice_site_variant": "splicing",
    "stop_gained": "stopgain stopgain_snv",
    "frameshift_variant": "frame_shift frameshift_insertion frameshift_deletion frameshift_substitution "
    "frameshift_block_substitution",
    "stop_lost": "stoploss stoploss_snv",
    "start_lost": "startloss",
    "inframe_insertion": "codon_insertion codon_change_plus_codon_insertion nonframeshift_insertion",
    "inframe_deletion": "codon_deletion codon_change_plus_codon_deletion nonframeshift_deletion",
    "missense_variant": "non_synonymous_coding nonsynonymous_snv",
    "protein_altering_variant": "inframe_altering codon_change nonframeshift_substitution "
    "nonframeshift_block_substitution",
    "splice_region_variant": "splice_site_region",
    "stop_retained_variant": "synonymous_stop",
    "synonymous_variant": "synonymous_coding synonymous_snv",
    "5_prime_UTR_premature_start_codon_gain_variant": "start_gained",
    "coding_sequence_variant": "exonic cds unknown",
    "5_prime_UTR_variant": "utr_5_prime utr5",
    "3_prime_UTR_variant": "utr_3_prime utr3",
    "non_coding_transcript_exon_variant": "ncrna_exonic non_coding_exon_variant",
    "intron_variant": "intronic ncrna_intronic",
    "non_coding_transcript_variant": "non_coding nc_transcript_variant ncrna_splicing",
}
"""The words of classic SnpEff, ANNOVAR and bcftools. bcftools mostly just leaves off `_variant`."""
_STANDARD = {
    **{
        spelling: term
        for term in _IMPACT
        for spelling in (term.lower(), term.lower().removesuffix("_variant"))
    },
    **{name: term for term, names in _OTHER_NAMES.items() for name in names.split()},
}
_OUTSIDE_GENES = re.compile("upstream|downstream|intergenic|regulat|tf_?b", re.IGNORECASE)
_CATEGORY_IMPACTS = {
    **dict.fromkeys(["lof", "plof", "ptv", "hc", "lofhc", "lossoffunction", "nonsense"], "HIGH"),
    "nonsynonymous": "MODERATE",
    **{impact.lower(): impact for impact in IMPACTS},
}


def in_gene(term: str) -> bool:
    """Return False for a consequence that only names a gene nearby."""
    return not _OUTSIDE_GENES.search(term)


def impact_of(term: str) -> str:
    """Return a consequence's impact. One that is not known is MODIFIER."""
    return _IMPACT.get(_STANDARD.get(term.lower(), term), "MODIFIER")


@lru_cache(maxsize=65536)
def worst(terms: str, impact: str = "") -> tuple[tuple[int, int], str, str] | None:
    """Return the rank, name and impact of the worst of the terms that & joins, or None outside genes.

    A lower rank is worse. The annotator's own `impact` stands where it gives one.
    """
    inside = [_STANDARD.get(term.lower(), term) for term in re.split("[&+]", terms) if term and in_gene(term)]
    if not inside:
        return None
    rank, term = min((_RANK.get(term, len(_RANK)), term) for term in inside)
    impact = impact if impact in IMPACTS else impact_of(term)
    return (IMPACTS.index(impact), rank), term, impact


def terms_of(category: str) -> list[str]:
    """Return the parts of a group file's category, as Sequence Ontology terms where they are known."""
    return [found[1] if (found := worst(part)) else part for part in re.split("[&,]", category)]


def is_inside(category: str) -> bool:
    """Return whether any part of a group file's category puts a variant inside its gene."""
    return any(map(in_gene, terms_of(category)))


def impact_of_category(category: str) -> str:
    """Return the impact of a group file's category, or "" for one that the user made up."""
    if name_key(category) in _CATEGORY_IMPACTS:
        return _CATEGORY_IMPACTS[name_key(category)]
    impacts = [impact_of(term) for term in terms_of(category) if term in _IMPACT]
    return min(impacts, key=IMPACTS.index, default="MODERATE" if "missense" in category.lower() else "")


def is_standard(name: str) -> bool:
    """Return whether a name is an impact, or a consequence that annotators use."""
    return name.upper() in IMPACTS or all(term in _IMPACT for term in terms_of(name))
