"""The page as a reader uses it, in headless Chromium."""

import shutil
from dataclasses import replace

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from gxgscan.plot.privacy import protect
from tests.report.test_privacy import page_of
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
    assert {url for url in requests if not url.startswith(("data:", "about:"))} == {address}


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
    page.fill("#filter", ODD_NAMES[2].upper())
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
    assert "missense variant" in card.inner_text()


def test_names_appear_as_typed_and_every_figure_loads(page):
    assert all(name in page.inner_text("h1") for name in ODD_NAMES[:2])
    assert page.title().startswith("<i>$t$</i>")
    assert "<span" not in page.inner_text("main")
    assert page.locator("#paper .unbroken").count()
    assert page.locator("main b, main i, main script").count() == 0
    assert page.evaluate("document.images.length > 9 && [...document.images].every(i => i.naturalWidth)")


def test_every_row_with_a_cell_table_opens_it(page):
    while page.is_visible("#more"):
        page.click("#more")
    links = page.locator("#table a")
    assert links.count() == len(protect(example("odd names")).cell_notes) > 12
    card = page.locator(links.last.get_attribute("href"))
    assert not card.is_visible()
    links.last.click()
    assert card.locator("summary .name").first.inner_text() == links.last.inner_text()
    assert card.get_by_text("predicted by its parts").is_visible()


def test_the_filter_takes_whole_names_and_pairs(browser):
    result = example("nothing")
    names = {f"GENE{number:02d}": f"X{number}" for number in range(1, 31)}
    tables = ["table", "features", "cells", "effects", "pairs", "variants", "calibration"]
    result = replace(result, **{name: getattr(result, name).replace(names) for name in tables})
    page = browser.new_page()
    page.set_content(page_of(result))
    page.evaluate("dispatchEvent(new Event('pageshow'))")

    def found(text):
        page.fill("#filter", text)
        while page.is_visible("#more"):
            page.click("#more")
        return [set(label.split()[::2]) for label in column(page, "Combination")]

    with_x1 = found("x1")
    assert with_x1
    assert all("X1" in pair for pair in with_x1)
    assert len(found("X1*")) > len(with_x1)
    (other,) = with_x1[0] - {"X1"}
    for between in [" ", ",", ", ", " x ", " \N{MULTIPLICATION SIGN} "]:
        assert found(f"{other}{between}X1") == with_x1[:1]
    page.close()


@pytest.mark.parametrize("leave", ["card", "page"])
def test_the_filter_and_the_order_survive_back(page, leave):
    page.fill("#filter", ODD_NAMES[2])
    page.select_option("#order", "2")
    page.get_by_role("button", name="gain").click()
    before = column(page, "Combination")
    if leave == "card":
        page.locator(f"{VISIBLE_ROWS} a").first.click()
    else:
        page.goto("about:blank")
    page.go_back()
    assert page.input_value("#filter") == ODD_NAMES[2]
    assert page.locator("#table th[aria-sort]").inner_text() == "gain"
    assert page.locator(f"{VISIBLE_ROWS} td:first-child").all_text_contents() == before


def test_a_figure_is_saved_from_the_page(page, odd_report):
    saved = {}
    for kind in ("SVG", "PNG"):
        with page.expect_download() as download:
            page.locator("[data-name=network]").get_by_role("button", name=kind).click()
        saved[download.value.suggested_filename] = download.value.path()
    assert saved["network.svg"].read_bytes() == (odd_report / "figures" / "network.svg").read_bytes()
    with Image.open(saved["network.png"]) as ours, Image.open(odd_report / "figures" / "network.png") as file:
        assert ours.size == pytest.approx(file.size, abs=3)
        assert ours.convert("L").getextrema()[0] < 100


def test_on_a_phone_the_page_fits_and_every_figure_is_whole_and_legible(page):
    page.set_viewport_size({"width": 390, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.wait_for_function("[...document.images].every(i => i.complete && i.naturalWidth < 500)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    widths = page.evaluate(
        "[...document.images].map(i => [i.clientWidth, i.naturalWidth, i.parentNode.clientWidth])"
    )
    for shown, natural, room in widths:
        assert 7 * 96 / 72 * shown / natural >= 8  # The height of a label of 7 points, in pixels.
        assert shown <= room + 25


def test_in_print_a_long_consequence_wraps_and_no_position_is_broken(browser):
    result = example("genes")
    variants = result.variants.assign(consequence="non_coding_transcript_exon_variant&splice_region_variant")
    page = browser.new_page(viewport={"width": 680, "height": 1000})
    page.set_content(page_of(replace(result, variants=variants)))
    page.emulate_media(media="print")
    lines = """cell => {
        const text = new Range(); text.selectNodeContents(cell); return text.getClientRects().length;
    }"""
    cells = page.locator("#hit-1 h3:text('Variants') + div tbody tr").first.locator("td")
    assert [cells.nth(place).evaluate(lines) > 1 for place in range(5)] == [False] * 4 + [True]
    page.close()


def test_in_print_nothing_is_cut_off_and_closed_cards_open(page):
    page.set_viewport_size({"width": 680, "height": 1000})  # A4, less its margins.
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#hit-2 img").first.is_visible()
    cut_off = """[...document.querySelectorAll('main *')].filter(each => each.checkVisibility() && (
        each.getBoundingClientRect().right > 681
        || getComputedStyle(each).overflowY != 'visible' && each.scrollHeight > each.clientHeight + 1))"""
    assert page.evaluate(f"{cut_off}.map(each => each.outerHTML.slice(0, 80))") == []
