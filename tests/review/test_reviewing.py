"""Giving verdicts, in Chromium and through the command."""

import csv
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from threading import Event

import pytest
import requests
from playwright.sync_api import expect

import colpo_core
from colpo_core.store.catalog import revise_dataset
from colpo_core.store.tables import IMAGES, LABELS
from colpo_core.store.verdicts import blind_readings, standing_revisions
from tests.review.conftest import Client
from tests.review.driving import expect_case, names, open_case, press, verdicts
from tests.review.study import MARKUP, PATIENTS


@pytest.fixture
def page(browse, serve, study):
    return browse(serve(study))


def test_verdicts_by_key_with_history_undo_and_export(page, study):
    open_case(page, "P1", "/runs/scores?verdict=open")
    page.keyboard.press("n")
    page.keyboard.type(f"=1+1 {MARKUP}")
    press(page, "Escape", "1", "Enter")
    expect_case(page, "P2")
    expect(page.locator("#notice")).to_contain_text("Saved for P1: the label should be normal.")
    press(page, "r")
    press(page, "z")
    expect_case(page, "P2")
    expect(page.locator("#history .undone")).to_contain_text("finding is right")
    press(page, "p", "u")
    expect(page.locator(".film .unusable")).to_contain_text("iodine")
    press(page, "s")
    expect_case(page, "P3")

    assert verdicts(study, "patient, verdict, label, value, reviewer, run_id") == [
        ("P1", "wrong", "lesion", "normal", "Reader A", "scores"),
        ("P2", "right", "normal", None, "Reader A", "scores"),
        ("P2", "undo", "normal", None, "Reader A", "scores"),
        ("P2", "unusable", None, None, "Reader A", "scores"),
        ("P2", "unsure", "normal", None, "Reader A", "scores"),
    ]
    revisions = standing_revisions(study, "clinic", "finding")
    assert revisions.labels == {"lesion/P1/acetic.jpg": "normal", "lesion/P1/iodine.jpg": "normal"}
    assert revisions.unusable == {"normal/P2/iodine.jpg"}
    press(page, "l")
    assert names(page) == list(PATIENTS)[2:]
    page.goto("/datasets/clinic?verdict=wrong")
    assert names(page) == ["P1"]

    page.get_by_role("link", name="Verdicts").click()
    expect(page.locator("tbody tr").last).to_contain_text(MARKUP)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert download.value.suggested_filename == "verdicts.csv" and len(rows) == 9
    assert [(row["note"], row["status"]) for row in rows[1:3]] == [(f"'=1+1 {MARKUP}", "standing"), ("", "undone")]
    with page.expect_navigation():
        page.locator("tbody tr").last.get_by_role("button", name="Undo").click()
    assert standing_revisions(study, "clinic", "finding").labels == {}


def test_a_verdict_needs_a_name_and_keeps_its_note_meanwhile(browse, serve, study):
    page = browse(serve(study), reviewer=" ")
    open_case(page, "P1")
    page.get_by_label("Note").fill("see the os")
    page.get_by_role("button", name="Unsure").click()
    expect(page.locator("#notice")).to_contain_text("Not saved. Enter your name")
    page.keyboard.type("Ånné; 李")
    press(page, "Enter", "s")
    assert verdicts(study, "reviewer, note") == [("Ånné; 李", "see the os")]


def test_a_score_is_typed_as_its_own_number(page, study):
    def with_scores(found):
        scores = [row | {"target": "swede", "value": str(n % 11)} for n, row in enumerate(found[IMAGES].to_pylist())]
        return replace(found, tables={**found.tables, LABELS.name: LABELS.of(scores)})

    revise_dataset(study, "clinic", with_scores)
    open_case(page, "P2", "/datasets/clinic")
    press(page, "1", "0", "Enter")
    press(page, "7", "3", "Enter")
    assert verdicts(study) == [("P2", "wrong", "10"), ("P3", "wrong", "3")]


def test_two_tabs_see_each_others_verdicts(page, study):
    other = page.context.new_page()
    for tab in (page, other):
        open_case(tab, "P8")
    press(page, "r")
    press(other, "2", "Enter")
    page.reload()
    expect(page.locator("#history li")).to_have_class(["standing", "replaced"])
    press(other, "z")
    page.get_by_role("button", name="Undo").first.click()
    expect(page.locator("#notice")).to_contain_text("undone in another tab")
    assert verdicts(study) == [("P8", "right", None), ("P8", "wrong", "lesion"), ("P8", "undo", None)]


def test_blind_mode_sends_nothing_of_a_label_until_she_has_read_the_case(page, study):
    open_case(page, "P1")
    seeing = page.url
    with page.expect_navigation():
        page.get_by_label("Blind mode").check()
    # Her name, her folder, the answer, the outline and the other labels. The two classes are offered as choices.
    telling = re.compile(r"P1|\.jpg|missed|0\.02|threshold|outlines|maps|hpv|onerror|similar|disabled")
    assert not telling.search(page.content())
    image_id = page.locator(".film button").first.get_attribute("data-id")
    for address in [f"{seeing}/outlines/{image_id}", f"{seeing}/maps/{image_id}", f"{seeing}/similar"]:
        assert page.request.get(address).status == 403
    for address in ["problems", "verdicts", "verdicts.csv"]:
        assert page.request.get(f"/datasets/clinic/{address}").status == 403

    page.goto("/runs/scores?outcome=missed&label=finding%3Dlesion&patient=P1")
    assert len(names(page)) == 8 and not re.search(r"lesion|normal|P\d|missed", page.content())
    links = [link.get_attribute("href") for link in page.locator("a.case").all()]
    assert links == sorted(links, key=lambda link: int(link.rpartition("/")[2]))

    page.goto(seeing)
    press(page, "1", "Enter")
    expect_case(page, "P1")
    expect(page.locator("#label")).to_have_text("lesion")
    expect(page.locator("#answer")).to_have_text("normal")
    page.goto("/runs/scores?verdict=open")
    assert len(names(page)) == 7
    readings = blind_readings(study, "clinic", "finding").reading_reader_a.dropna()
    assert readings.to_dict() == {"lesion/P1/acetic.jpg": "normal", "lesion/P1/iodine.jpg": "normal"}

    page.goto(seeing)
    page.get_by_label("Your name").fill("Reader B")
    press(page, "Enter")
    assert not telling.search(page.content()) and "Reader A" not in page.content()


def test_a_blind_server_stays_blind(browse, serve, study):
    page = browse(serve(study, blind=True))
    page.evaluate("document.cookie = 'colpo_blind=0'")
    page.goto("/runs/scores")
    expect(page.get_by_label("Blind mode")).to_be_disabled()
    expect(page.get_by_text("Not read yet")).to_have_count(8)


def cases_of(client):
    return re.findall(r'href="(/runs/scores/cases/\d+)', client.get("/runs/scores").text)


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ({"verdict": "wrong", "value": "CIN9"}, 'Choose one of "normal", "lesion"'),
        ({"verdict": "wrong", "value": "lesion"}, "already"),
        ({"verdict": "right", "labels": ["normal"]}, "has changed since"),
        ({"verdict": "reading", "value": "normal"}, "would not be blind"),
        ({"verdict": "unusable", "image_id": "0" * 64}, "no such photo"),
        ({"verdict": "undo"}, '"verdict" is not valid'),
    ],
)
def test_a_verdict_that_does_not_fit_the_case_is_refused(serve, study, said, message):
    client = Client(serve(study))
    answer = client.post(f"{cases_of(client)[0]}/verdicts", json=said)
    assert (answer.status_code, verdicts(study)) == (400, []) and message in answer.text


def test_her_verdicts_go_with_a_deleted_patient(serve, study):
    client = Client(serve(study))
    for case, note in zip(cases_of(client), ["of P1", "of P2"], strict=False):
        client.post(f"{case}/verdicts", json={"verdict": "unsure", "note": note}).raise_for_status()
    assert colpo_core.delete("clinic", patient="P1", yes=True, workspace=study).rows["verdicts"] == 2
    assert verdicts(study, "patient, note") == [("P2", "of P2")]
    assert len((study.root / "tables/verdicts").files()) == 1
    assert "of P1" not in client.get("/datasets/clinic/verdicts.csv").text
    colpo_core.delete("clinic", yes=True, workspace=study)
    assert verdicts(study) == []


@contextmanager
def command(workspace):
    arguments = ["review", "--no-browser", "--port", "0", "--json", "--workspace", str(workspace.root)]
    with subprocess.Popen([sys.executable, "-m", "colpo_core", *arguments], stdout=subprocess.PIPE) as process:
        try:
            yield process, json.loads(process.stdout.readline())["url"]
        finally:
            process.kill()


@pytest.mark.slow
def test_a_killed_server_has_lost_no_verdict_that_it_confirmed(study):
    confirmed = {}

    def review(link, reviewer, enough, reached):
        with suppress(requests.RequestException):
            client = Client(link, reviewer)
            cases = cases_of(client)
            for turn in count():
                said = {"verdict": "unsure", "note": f"{reviewer} {enough} {turn}"}
                confirmed[client.post(f"{cases[turn % 8]}/verdicts", json=said).json()["number"]] = said["note"]
                if len(confirmed) >= enough:
                    reached.set()

    for enough in (5, 15, 31, 47):  # some just before the log's small files are joined
        with ThreadPoolExecutor(3) as threads, command(study) as (_, link):
            reached = Event()
            for reviewer in "ABC":
                threads.submit(review, link, reviewer, enough, reached)
            assert reached.wait(120)
        assert confirmed.items() <= set(verdicts(study, "number, note"))

    with command(study) as (process, link):
        assert Client(link).get("/datasets/clinic/verdicts.csv").text.count("unsure") >= 2 * len(confirmed)
        process.terminate()
        assert process.wait(30) == 0
