"""Maps and trying a visit, with a model that was really trained."""

import io
import re
from base64 import b64encode
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import colpo_core
from colpo_core.explanations.overlay import FOR
from colpo_core.store.workspace import open_workspace
from tests.photos import dicom, encode
from tests.review.conftest import Client
from tests.review.driving import expect_loaded, open_case, press

DROP = """files => {
    const dataTransfer = new DataTransfer();
    for (const [name, content] of Object.entries(files)) {
        dataTransfer.items.add(new File([Uint8Array.from(atob(content), byte => byte.charCodeAt(0))], name));
    }
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def signed(png):
    """A layer as the map that it shows, from -1 to 1."""
    layer = np.asarray(Image.open(io.BytesIO(png)))
    return np.where((layer[..., :3] == FOR).all(axis=2), 1, -1) * layer[..., 3].astype(float) / 255


def test_the_map_is_that_of_the_fold_that_never_saw_her(browse, serve, copied, trained, monkeypatch):
    run, page = trained[1], browse(serve(copied))
    open_case(page, "P0002", f"/runs/{run.run_id}")
    page.keyboard.press("m")
    expect_loaded(layer := page.locator("#map"))
    expect(page.locator(".legend").first).to_contain_text("speaks for lesion")
    page.get_by_label("Opacity").fill("30")
    expect(layer).to_have_css("opacity", "0.3")
    address = page.locator(".film [aria-pressed=true]").get_attribute("data-map")
    shown = signed(page.request.get(address).body())
    press(page, "Escape", "ArrowRight" if page.locator("#next").count() else "ArrowLeft")
    expect_loaded(layer)
    expect(layer).to_have_css("opacity", "0.3")

    # A model that needs SHAP or LIME has only the maps that `colpo explain` has stored, which are also held out.
    monkeypatch.setattr("colpo_core.review.models.has_quick_maps", lambda _: False)
    assert f"colpo explain {run.model} --dataset clinic --class lesion" in page.request.get(address).text()
    where = f"image_id = '{address.rpartition('/')[2]}'"
    colpo_core.explain_dataset(run.model, "clinic", where=where, for_class="lesion", workspace=copied)
    assert np.abs(signed(page.request.get(address).body()) - shown).max() < 0.05

    [row] = colpo_core.sql(f"FROM images WHERE {where}", workspace=copied).to_pylist()
    root = colpo_core.list_datasets(workspace=copied)[0].root
    [final] = colpo_core.explain(run.model, f"{root}/{row['path']}", for_class="lesion", workspace=copied)
    of_all_patients = np.load(final.map)
    assert np.abs(of_all_patients / np.abs(of_all_patients).max() - shown).max() > 0.05


def test_a_visit_gets_the_answer_of_predict_and_nothing_is_kept(browse, serve, copied, trained, sheet, tmp_path):
    first, second = (np.asarray(Image.open(sheet.parent / f"images/P0002_{n}.jpg")) for n in (1, 2))
    files = {"<b>a.heic": encode(first, "HEIF", quality=95), "IM0001": dicom(second), "notes.txt": b"no photo"}
    (visit := tmp_path / "visit").mkdir()
    for name, content in list(files.items())[:2]:
        (visit / name).write_bytes(content)
    [expected] = colpo_core.predict(trained[1].model, list(visit.iterdir()), fuse=True, workspace=copied)

    page, stored = browse(serve(copied)), open_workspace(copied).root
    page.get_by_role("link", name="Try a visit").click()
    expect(page.locator("#clinical")).to_have_attribute("aria-busy", "false")
    before = stored.files()
    page.evaluate(DROP, {name: b64encode(content).decode() for name, content in files.items()})
    page.get_by_role("button", name="Get the answer").click()
    expect(page.locator("#answer")).to_have_text(expected.label)
    expect(page.locator(".gauge")).to_contain_text(f"P(lesion) {expected.probabilities['lesion']:.2f}, threshold 0.50")
    captions = [re.compile(r"<b>a\.heic.*P\(lesion\)", re.S), re.compile(r"IM0001.*P\(", re.S), re.compile("left out")]
    expect(page.locator("figcaption")).to_have_text(captions)
    expect(page.locator("img.map")).to_have_count(2)
    expect_loaded(page.locator("img.map").first)
    assert page.locator("body").inner_text().count("research software") == 1
    assert stored.files() == before

    for view in page.locator("#chosen select").all():
        view.select_option("iodine")
    expect(page.locator("#answer")).to_have_count(0)  # it is no longer the answer to what the form says
    page.get_by_role("button", name="Get the answer").click()
    expect(page.locator("#answer")).to_contain_text(re.compile("declines this visit.*iodine"))

    page.locator("[type=file]").set_input_files([sheet] * 14)
    expect(page.locator("#notice")).to_contain_text("at most 16 photos")


def test_a_visit_names_a_registered_model_and_a_few_photos(serve, trained):
    client, photo = Client(serve(trained[0])), {"name": "a.jpg", "content": ""}
    for visit, status in [
        ({"model": str(trained[0]), "photos": [photo]}, 404),
        ({"model": trained[1].model, "photos": [photo] * 17}, 400),
        ({"model": trained[1].model, "photos": [photo | {"content": "a"}]}, 400),
        ({"model": trained[1].model, "photos": [photo]}, 200),
    ]:
        assert client.post("/visit", json=visit).status_code == status


@pytest.mark.slow
def test_verdicts_reach_a_training_and_readings_a_report_only_when_asked(serve, colpo, copied, trained, small_recipe):
    run, at = trained[1], ("--workspace", copied)
    client = Client(serve(copied))
    cases = re.findall(r'href="(/runs/\w+/cases/\d+)', client.get(f"/runs/{run.run_id}?label=finding=lesion").text)
    client.post(f"{cases[0]}/verdicts", json={"verdict": "wrong", "value": "normal"}).raise_for_status()
    reader = Client(serve(copied, blind=True), "Dr Rao")
    for case in re.findall(r'href="(/runs/\w+/cases/\d+)', reader.get(f"/runs/{run.run_id}").text):
        said = {"verdict": "reading", "value": "lesion" if case in cases[1:] else "normal"}
        reader.post(f"{case}/verdicts", json=said).raise_for_status()

    assert "--reader reading_dr_rao" in client.get("/datasets/clinic/verdicts").text
    scores = colpo("report", run.run_id, "--reader", "reading_dr_rao", *at)["readers"]["reading_dr_rao"]
    assert (scores["sensitivity"]["value"], scores["specificity"]["value"]) == pytest.approx((1 - 1 / len(cases), 1))

    for asked, lesions in [((), len(cases)), (("--verdicts",), len(cases) - 1)]:
        again = colpo("train", "clinic", "--target", "finding", "--recipe", small_recipe, *asked, *at)
        query = f"SELECT DISTINCT patient FROM cohorts WHERE run_id = '{again['run_id']}' AND label = 'lesion'"
        assert len(colpo("sql", query, *at)) == lesions
        assert ("revised" in Path(again["report"]).read_text()) == bool(asked)
