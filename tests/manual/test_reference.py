"""The generated pages are current and whole."""

import pytest

import gxgscan as gx
from tests.manual import api_page, cli_page


@pytest.mark.parametrize("generated", [api_page, cli_page], ids=lambda module: module.PAGE.name)
def test_page_is_current(generated):
    assert generated.PAGE.read_text(encoding="utf-8") == generated.page(), "run `make reference`"


def test_every_public_name_has_a_topic():
    listed = [name for _, names in api_page.TOPICS.values() for name in names]
    assert sorted(listed) == sorted(gx.__all__)


def test_the_methods_that_the_manual_uses_are_on_the_page():
    used = [
        "Result.save",
        "QcSettings.for_genes",
        "QcSettings.for_snps",
        "simulate.Cohort.write",
    ]
    assert [name for name in used if f"#### {name}\n" not in api_page.page()] == []
