"""Steps that the tests in Chromium share."""

import re

from playwright.sync_api import expect

import colpo_core


def names(page, within=".cases"):
    return [re.match(r"\s*(Case \d+|\S+)", text)[1] for text in page.locator(f"{within} h3").all_text_contents()]


def open_case(page, patient, source="/runs/scores"):
    page.goto(source)
    with page.expect_navigation():
        page.locator("a.case", has=page.locator("h3", has_text=patient)).click()


def press(page, *keys):
    """The last key leads to a page."""
    for key in keys[:-1]:
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press(keys[-1])


def expect_case(page, patient):
    expect(page.locator("h1")).to_contain_text(patient)


def expect_loaded(image, width=None):
    expect(image).to_be_visible()
    if width:
        expect(image).to_have_js_property("naturalWidth", width)
    assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0


def verdicts(workspace, columns="patient, verdict, value"):
    query = f"SELECT {columns} FROM (SELECT DISTINCT ON (number) * FROM verdicts) ORDER BY number"
    return [tuple(row.values()) for row in colpo_core.sql(query, workspace=workspace).to_pylist()]
