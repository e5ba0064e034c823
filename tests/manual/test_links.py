import re

import pytest

from tests.manual.pages import BLOCK, PAGES, ROOT, text_of


def links(page):
    """Each as the file that it names, and its heading if it names one."""
    targets = re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text_of(page)))
    path = ROOT / page
    return [((path.parent / name).resolve() if name else path, anchor) for name, anchor in targets]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_somewhere(page):
    assert [(p, a) for p, a in links(page) if not p.exists() or (a and a not in anchors(p))] == []


def test_the_readme_lists_every_page():
    assert {ROOT / page for page in PAGES[1:]} - {path for path, _ in links("README.md")} == set()


def test_every_image_is_shown():
    assert set(ROOT.glob("docs/images/*")) - {path for page in PAGES for path, _ in links(page)} == set()
