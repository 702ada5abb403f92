"""report.html, as staff use it."""

import shutil

import pytest
from classroom import export_files
from harness import gradeprop, needs_confinement, write_files

pytestmark = [needs_confinement, pytest.mark.xdist_group("report")]


@pytest.fixture(scope="module")
def out(tally, tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("class"), export_files())
    gradeprop("regrade", "tally", folder, "--out", folder / "out", cwd=tally)
    return folder / "out"


@pytest.mark.slow
def test_the_report_in_a_browser(out):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("not run: Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("dialog", lambda dialog: events.append("dialog"))
        page.goto((out / "report.html").as_uri())
        assert page.locator("h2").all_inner_texts()[:2] == ["Grader errors", "Scores that fell"]
        assert page.locator(".histogram b").all_inner_texts() == list("20000001201")
        assert "All rows share one sum." in page.inner_text("#named")
        assert "2 submissions" in page.inner_text("#unnamed")
        assert "33%" in page.inner_text("#checks")
        page.locator("#falls").get_by_text("<img src=x onerror=alert(1)>").click()
        assert "<script>alert(1)</script>" in page.inner_text("#of-submission_2")
        assert page.locator("#of-submission_2").is_visible()
        assert page.locator("script, img").count() == 0 and len(events) == 1
