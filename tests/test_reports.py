"""Reports in a real browser."""

import os
import shutil
from contextlib import contextmanager

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import rlinterp
import specimens
from specimens import HOSTILE


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which(os.environ.get("CHROMIUM", "chromium"))):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@contextmanager
def opened(browser, result, folder, width=1280):
    """Fails on any message in the console, and on any request but that for the page."""
    result.save(path := folder / "report.html")
    page, complaints, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("console", complaints.append)
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_function("[...document.querySelectorAll('.reels')].every(e => e.firstChild)")
    yield page
    assert not complaints
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    page.close()


@pytest.fixture(scope="module")
def sokoban():
    agent, sites = rlinterp.load("sokoban-drc"), ["state.0.c", "state.1.c"]
    return rlinterp.probe(agent, "box_push_direction", sites=sites, episodes=100, controls="basic")


@pytest.mark.parametrize("kind", specimens.KINDS)
def test_each_kind_loads_offline_and_fits_a_phone(browser, kind, tmp_path):
    result = specimens.results()[kind]
    with opened(browser, result, tmp_path, width=390) as page:
        assert page.locator(".finding").text_content() == result.summary()
        assert page.locator("b").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_hostile_name_is_text_in_the_player(browser, tmp_path):
    with opened(browser, specimens.results()["probe"], tmp_path) as page:
        assert HOSTILE in page.locator(".legend").text_content()


def test_edited_and_unedited_runs_play_side_by_side(browser, tmp_path):
    with opened(browser, specimens.results()["steering"], tmp_path) as page:
        names = page.locator(".reel h3").all_text_contents()
        assert names == ["unedited", "edited", "random direction"]


def test_every_control_changes_the_picture_of_a_small_report(browser, sokoban, tmp_path):
    with opened(browser, sokoban, tmp_path) as page:
        assert page.locator("[name=episode] option").count() == 8
        assert (tmp_path / "report.html").stat().st_size < 5e6
        pictures = []
        for use in (
            lambda: page.fill("[name=tick]", "0"),
            lambda: page.select_option("[name=site]", index=1),
            lambda: page.fill("[name=tick]", "2"),
            lambda: page.fill("[name=step]", "4"),
            lambda: page.press(".player", "ArrowRight"),
            lambda: page.press(".player", "n"),
        ):
            use()
            pictures.append(page.evaluate("document.querySelector('canvas').toDataURL()"))
        assert len({*pictures}) == len(pictures)
        page.click("[name=play]")
        page.wait_for_function("document.querySelector('[name=step]').value > 1")


def test_two_results_share_a_notebook_page(browser):
    page, results = browser.new_page(), specimens.results()
    page.set_content(results["probe"]._repr_html_() + results["squares"]._repr_html_())
    page.wait_for_selector("canvas")
    assert page.locator(".reel").count() == 2


def test_an_episode_exports_as_a_gif(sokoban, tmp_path):
    sokoban.save(tmp_path / "plan.gif")
    assert Image.open(tmp_path / "plan.gif").n_frames > 10
    with pytest.raises(ValueError, match="renders"):
        specimens.results()["probe"].save(tmp_path / "none.gif")
