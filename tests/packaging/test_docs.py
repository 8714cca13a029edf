import re

from harness.host import REPO

PAGES = [*REPO.glob("*.md"), *REPO.glob("docs/*.md"), *REPO.glob("tests/*/*.md")]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose(page))}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_links_and_their_anchors_resolve():
    links = [(page, link) for page in PAGES
             for link in re.findall(r"\]\((?!https://)([^)]+)\)", prose(page))]
    assert (REPO / "README.md", "docs/guarantees.md#limits") in links
    assert [f"{page.name}: {link}" for page, link in links if not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    readme = (REPO / "README.md").read_text()
    assert [page.name for page in REPO.glob("docs/*.md")
            if f"](docs/{page.name}) |" not in readme] == []
