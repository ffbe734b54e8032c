"""The manual's Python examples run as written."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```python\b.*?\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def examples(text):
    """Yield each block, padded so that a traceback gives its line in the page."""
    for block in BLOCK.finditer(text):
        code = re.sub(f"(?m)^{block[1]}", "", block[2])
        yield "\n" * text.count("\n", 0, block.start(2)) + code


def test_examples_are_found_also_inside_a_list_and_keep_their_lines():
    page = "```python\na = 1\n```\n```sh\nls\n```\n- so:\n  ```python\n  b = a\n  ```\n"
    assert list(examples(page)) == ["\na = 1\n", "\n" * 8 + "b = a\n"]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.name,
)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code in examples(page.read_text(encoding="utf-8")):
        exec(compile(code, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_files_of_the_project_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
