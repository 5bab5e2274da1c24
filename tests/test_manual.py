import nbclient
import nbformat
import pytest

import manual
import rlinterp

WITH_CODE = [
    page
    for page in manual.PAGES
    if page.stem not in manual.STUDIES and {*dict(manual.blocks(page))} - {"text"}
]


@pytest.mark.filterwarnings("ignore:.*distinct episodes")
@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.stem)
def test_every_block_of_the_page_runs(page, tmp_path):
    assert manual.run(page, tmp_path)


def test_the_tutorial_runs_and_shows_its_reports(tmp_path):
    notebook = nbformat.read(manual.ROOT / "examples" / "tutorial.ipynb", 4)
    for cell in notebook.cells:
        cell.source = manual.smaller(cell.source)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert sum('class="player"' in data.get("text/html", "") for data in shown) >= 3


def test_the_reference_has_every_public_name():
    reference = (manual.ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = {line.rpartition(".")[2] for line in reference.splitlines() if line.startswith(":::")}
    assert {*rlinterp.__all__} - listed == {"hookimpl"}
