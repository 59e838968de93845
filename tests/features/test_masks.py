import pytest

import gxgscan as gx
from gxgscan.errors import InputError
from tests.features.cohorts import burdens
from tests.features.test_collapse import SAIGE, run  # noqa: F401

FILES = {"groups": SAIGE, "a.masks": "M1 lof\nM2 lof,missense\nM3 synonymous\n"}


def test_each_mask_and_limit_gives_the_burden_of_its_own_run(run):  # noqa: F811
    together = burdens(run(FILES, mask="M1,M2", max_maf=[0.2, 0.13]))
    alone = {
        f"{gene}.{mask}.{limit}": codes
        for mask in ("M1", "M2")
        for limit in (0.2, 0.13)
        for gene, codes in burdens(run(FILES, mask=mask, max_maf=limit)).items()
    }
    assert together == alone
    assert len(alone) == 10


def test_a_singleton_has_one_copy_in_the_cohort(run):  # noqa: F811
    features = run(max_maf="0.2,singleton")
    assert features.names == ["A.0.2", "B.0.2", "B.singleton", "C.0.2"]
    assert features.table["burden_of"].tolist() == ["A", "B", "B", "C"]
    assert burdens(features)["B.singleton"] == "00011001"
    assert features.counts["genes"] == 3


def test_a_mask_may_be_classes_joined_by_plus(run):  # noqa: F811
    features = burdens(run(mask=["HIGH", "HIGH+missense"]))
    assert features["B.HIGH"] == burdens(run(classes="HIGH"))["B"]
    assert features["B.HIGH+missense"] == burdens(run(classes="HIGH,missense"))["B"] != features["B.HIGH"]


@pytest.mark.parametrize(
    ("targets", "n_pairs"),
    [({}, 8), ({"anchor": "a"}, 6), ({"anchor": "A.M1"}, 3), ({"combinations": [("A", "B")]}, 4)],
)
def test_a_gene_stands_for_its_masks_and_is_never_paired_with_itself(run, targets, n_pairs):  # noqa: F811
    features = run(FILES, mask="M1,M2")
    rows = gx.scan(features, [0, 1] * 4, n_permutations=0, folds=0, follow_up=False, **targets).table
    assert len(rows) == n_pairs
    assert (rows["feature_1"].str[0] != rows["feature_2"].str[0]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_maf": "0.01,rare"}, "`max_maf` must be above 0.*got 0.01,rare"),
        ({"max_maf": [0.01, 0]}, "`max_maf` must be above 0"),
        ({"mask": "M1,M9"}, "There is no mask M9"),
        ({"mask": "M1", "scheme": "maf"}, "`mask` has no effect without"),
        ({"mask": "M1,M2", "within_gene": True}, "takes one `mask`"),
    ],
)
def test_bad_masks_and_limits_are_refused(run, options, message):  # noqa: F811
    with pytest.raises(InputError, match=message):
        run(FILES, **options)
