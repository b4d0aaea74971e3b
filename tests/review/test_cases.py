"""The list of cases, one case and the data problems, in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect

import colpo_core
from colpo_core.store.workspace import open_workspace
from tests.review.driving import expect_case, expect_loaded, names, open_case, press
from tests.review.study import LARGE, MARKUP, PATIENTS, add_features, add_scores, write_photos

TABLET = {"viewport": {"width": 768, "height": 1024}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def page(browse, serve, study):
    return browse(serve(study))


def test_the_most_confident_errors_come_first_by_their_own_folds_threshold(page, study):
    page.get_by_role("link", name="finding in clinic").click()
    expect(page.locator(".case")).to_have_count(8)
    outcomes = ["missed", "false alarm", "false alarm", "missed", "declined", "right", "right", "right"]
    assert (names(page), page.locator(".chip").all_inner_texts()) == (list(PATIENTS), outcomes)
    first = page.locator(".case").first
    assert first.locator("figcaption").all_inner_texts() == ["acetic", "iodine"]
    expect(first).to_contain_text(re.compile(r"Label\s+lesion.*Model\s+normal.*P\(lesion\) 0.02, threshold 0.20", re.S))
    expect(page.locator(".case").nth(4)).to_contain_text("too blurred")
    expect_loaded(first.locator("img").first, 360)

    add_scores(study, "older", by_case=False)
    page.goto("/runs/older")
    assert (names(page), page.locator(".chip").all_inner_texts()) == (list(PATIENTS), outcomes)


def test_each_filter_has_its_own_address(page):
    page.goto("/runs/scores")
    page.get_by_label("Outcome").select_option("errors")
    page.locator("[name=site]").select_option("North")
    page.locator("[name=label]").select_option("hpv=positive")
    with page.expect_navigation():
        page.get_by_role("button", name="Filter").click()
    assert page.url.endswith("/runs/scores?outcome=errors&site=North&label=hpv%3Dpositive")
    assert names(page) == ["P1", "P3"]

    page.locator("a.case").first.click()
    expect_case(page, "P1")
    page.wait_for_load_state()
    press(page, "ArrowRight")
    expect_case(page, "P3")
    expect(page.locator("#next")).to_have_count(0)
    press(page, "l")
    assert names(page) == ["P1", "P3"]

    for query, expected in {
        "outcome=missed": ["P1", "P4"],
        "outcome=false+alarm": ["P2", "P3"],
        "outcome=declined": ["P5"],
        "label=finding%3Dnormal&label=hpv%3Dnegative": ["P2", "P7", "P8"],
        "patient=p6": ["P6"],
        "site=Nowhere": [],
    }.items():
        page.goto(f"/runs/scores?{query}")
        assert names(page) == expected, query
    page.goto("/datasets/clinic?quality=blurred")
    assert "P5" in names(page) and len(names(page)) <= 2


def test_the_next_case_comes_with_its_photos_loaded_and_back_returns(page):
    open_case(page, "P2")
    expect(page.locator("#similar .case")).to_have_count(6)
    page.wait_for_load_state("networkidle")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    following = page.locator("#next").get_attribute("href")
    press(page, "ArrowRight")
    expect_case(page, "P3")
    expect_loaded(page.locator("#photo"))
    own = [button.get_attribute("data-id") for button in page.locator(".film button").all()]
    assert page.url.endswith(following) and own[0] in page.locator("#photo").get_attribute("src")
    assert [url for url in asked if url.endswith(f"{own[0]}?size=screen")] == []
    page.go_back()
    expect_case(page, "P2")


def test_pages_hold_every_case_once(page, monkeypatch):
    monkeypatch.setattr("colpo_core.review.pages.PER_PAGE", 3)
    page.goto("/datasets/clinic")
    seen = names(page)
    for _ in range(2):
        press(page, "ArrowRight")
        seen += names(page)
    assert seen == list(PATIENTS)
    press(page, "ArrowLeft")
    press(page, "ArrowLeft")
    assert names(page) == seen[:3]


def test_a_photo_zooms_to_its_own_pixels_under_its_outline(page):
    open_case(page, "P1")
    photo, layers = page.locator("#photo"), page.locator("#layers")
    expect_loaded(photo, 1400)
    fitted = layers.bounding_box()
    page.keyboard.press("+")
    expect_loaded(photo, LARGE[0])
    page.locator("#stage").hover()
    page.mouse.wheel(0, -120)
    page.wait_for_timeout(200)
    zoomed = layers.bounding_box()
    assert zoomed["width"] > 2 * fitted["width"]
    page.mouse.down()
    page.mouse.move(fitted["x"] + fitted["width"] / 2 + 50, fitted["y"] + fitted["height"] / 2)
    page.mouse.up()
    page.keyboard.press("Shift+ArrowDown")
    assert (layers.bounding_box()["x"], layers.bounding_box()["y"]) == pytest.approx(
        (zoomed["x"] + 50, zoomed["y"] - 80), abs=2
    )
    page.keyboard.press("o")
    expect_loaded(page.locator("#outline"))
    assert page.locator("#outline").bounding_box() == photo.bounding_box()

    page.keyboard.press("p")
    expect(page.locator("#about-photo")).to_contain_text(re.compile("P1/iodine.jpg.*did not use it", re.S))
    expect(page.locator("#outline")).to_be_hidden()
    assert layers.bounding_box() == fitted
    expect(page.locator(".labels")).to_contain_text(MARKUP)


@pytest.mark.parametrize("source", ["/runs/scores", "/datasets/clinic?target=finding"])
def test_similar_cases_are_of_other_women_with_their_labels(page, source):
    open_case(page, "P3", source)
    expect(page.locator("#similar .case")).to_have_count(6)
    assert names(page, "#similar")[:2] == ["P4", "P1"]
    assert not {"P3", "P7"} & set(names(page, "#similar"))  # they share a photo
    expect(page.locator("#similar .case").first).to_contain_text(re.compile(r"Label\s+lesion"))


def test_data_problems(page):
    page.get_by_role("link", name="Data problems").click()
    expect(page.locator(".tiles b")).to_have_text(["1", "2", "1"])
    expect(page.locator(".case")).to_contain_text(re.compile("near copy.*two patients.*P3/acetic.*P7/acetic", re.S))
    for image in page.locator(".case img").all():
        expect_loaded(image)
    page.get_by_role("link", name="Rejected files").click()
    expect(page.locator("tbody")).to_contain_text(re.compile("P8/cut.jpg.*truncated"))
    page.get_by_role("link", name="Conflicting labels").click()
    expect(page.locator(".pair span")).to_have_text(["hpv positive", "hpv negative"])
    expect(page.locator(".case figcaption")).to_have_text(["negative", "positive"])
    page.locator("a.case").click()
    expect(page.locator("#label")).to_have_text("negative / positive")


def test_a_tablet_pinches_and_no_page_overflows(browse, serve, study):
    page = browse(serve(study), **TABLET)
    for address in ["/", "/runs/scores", "/datasets/clinic/problems", "/datasets/clinic/verdicts", "case"]:
        open_case(page, "P1") if address == "case" else page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") <= 768, address
    touch, before = page.context.new_cdp_session(page), page.locator("#layers").bounding_box()
    for kind, apart in [("touchStart", 40), ("touchMove", 80), ("touchMove", 120), ("touchEnd", 0)]:
        points = [{"x": 420 + side * apart, "y": before["y"] + 200} for side in (-1, 1) if apart]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect_loaded(page.locator("#photo"), LARGE[0])
    assert page.locator("#layers").bounding_box()["width"] == pytest.approx(3 * before["width"], rel=0.05)
    page.get_by_role("button", name="The label is right").tap()
    expect_case(page, "P2")


def test_from_an_empty_workspace_to_a_moved_folder_each_page_says_what_to_do(browse, serve, tmp_path):
    workspace = open_workspace(tmp_path / "new")
    page = browse(serve(workspace))
    expect(page.locator("main")).to_contain_text("colpo ingest PHOTOS")
    assert not (tmp_path / "new").exists()

    # The server stays up while jobs change the workspace.
    (photos := tmp_path / "photos").mkdir()
    colpo_core.ingest(write_photos(photos), name="clinic", workspace=workspace)
    open_case(page, "P1", "/datasets/clinic")
    expect(page.locator("#similar")).to_contain_text("colpo extract clinic")
    add_features(workspace)
    add_scores(workspace)
    page.reload()
    expect(page.locator("#similar .case")).to_have_count(6)
    open_case(page, "P1")
    page.keyboard.press("m")
    expect(page.locator("#stage-note")).to_contain_text("colpo train clinic")

    shutil.move(photos, tmp_path / "elsewhere")
    open_case(page, "P6")
    expect(page.locator("main")).to_contain_text("colpo ingest NEW_FOLDER --name clinic --new-root")
    colpo_core.ingest(tmp_path / "elsewhere/labels.csv", name="clinic", new_root=True, workspace=workspace)
    page.reload()
    expect_loaded(page.locator("#photo"))
    expect(page.locator("main")).not_to_contain_text("--new-root")

    colpo_core.delete("clinic", patient="P6", yes=True, workspace=workspace)
    assert page.reload().status == 404
    expect(page.locator("main")).to_contain_text("may have been deleted")
