"""`python -m tests.manual.reference` writes the two generated pages of the manual."""

from tests.manual import api_page, cli_page

if __name__ == "__main__":
    for generated in (api_page, cli_page):
        generated.PAGE.write_text(generated.page(), encoding="utf-8")
