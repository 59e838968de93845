"""The page as a reader uses it, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from gxgscan.plot.privacy import protect
from tests.result.saved import ODD_NAMES, example

VISIBLE_ROWS = "#table tbody tr:visible"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("install chromium to test the report in a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, odd_report, tmp_path):
    """The page alone, without its folder. It must raise no error and ask for nothing."""
    address = shutil.copy(odd_report / "report.html", tmp_path / "sent.html").as_uri()
    page, trouble, requests = browser.new_page(), [], []
    for event in ["console", "pageerror", "dialog"]:
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert trouble == []
    assert [url for url in requests if not url.startswith("data:")] == [address]


def column(page, name):
    place = page.locator("#table th").all_inner_texts().index(name) + 1
    return page.locator(f"{VISIBLE_ROWS} td:nth-child({place})").all_text_contents()


def test_sorting_covers_every_row_and_puts_missing_values_last(page):
    gains = protect(example("odd names")).table["gain"].dropna().sort_values()
    for expected in [gains[::-1], gains]:
        page.get_by_role("button", name="gain").click()
        shown = [float(text) for text in column(page, "gain")]
        assert shown == pytest.approx(expected.head(12).tolist(), rel=0.005)


def test_filtering_by_name_verdict_and_order(page):
    page.fill("#filter", "É/../")
    assert len(column(page, "Combination")) == 10
    assert all(ODD_NAMES[2] in name for name in column(page, "Combination"))
    page.select_option("#order", "1")
    assert column(page, "Combination") == [ODD_NAMES[2]]
    page.select_option("#verdict", "interaction")
    assert page.inner_text("#shown") == "No row matches"


def test_showing_more_reaches_every_row(page):
    while page.is_visible("#more"):
        page.click("#more")
    assert page.locator(VISIBLE_ROWS).count() == len(protect(example("odd names")).table)


def test_a_name_in_the_table_opens_its_card(page):
    card = page.locator("#hit-2")
    assert not card.locator("img").first.is_visible()
    page.click("#table a[href='#hit-2']")
    assert card.locator("img").first.is_visible()
    assert card.locator("summary .name").inner_text() == ODD_NAMES[2]
    assert "missense_variant" in card.inner_text()


def test_names_appear_as_typed_and_every_figure_loads(page):
    assert all(name in page.inner_text("h1") for name in ODD_NAMES[:2])
    assert page.title().startswith("<i>$t$</i>")
    assert page.locator("main b, main i, main script").count() == 0
    assert page.evaluate("document.images.length > 9 && [...document.images].every(i => i.naturalWidth)")


def test_the_page_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
