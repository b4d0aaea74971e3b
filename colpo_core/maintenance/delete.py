"""Deleting a patient or a dataset. The catalog goes last, so that a deletion that was killed can be run again."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from colpo_core.cohorts.identity import WHO, catalogued, same_women
from colpo_core.errors import UserError
from colpo_core.maintenance.delete_copies import reconnect_copies
from colpo_core.maintenance.delete_pictures import Pictures
from colpo_core.store.catalog import dataset_ledger, descriptions, find_dataset, read_dataset
from colpo_core.store.erasure import (
    Erasure,
    Subject,
    among,
    count_rows,
    erase_forgotten,
    erase_rows,
    has_in_cohort,
    naming_rows,
    row_ledgers,
)
from colpo_core.store.forgotten import EVERY_SITE, add_forgotten, in_cohort, patient_hash, read_forgotten
from colpo_core.store.ledger import Ledger
from colpo_core.store.rewriting import drop_images, stored_images
from colpo_core.store.runs import records, run_ledger
from colpo_core.store.scratch import sweep_scratch
from colpo_core.store.tables import IMAGES, NEAR_COPIES, REJECTED
from colpo_core.store.workspace import Workspace, WorkspaceLike, open_workspace


@dataclass(frozen=True)
class Deleted:
    dataset: str
    patient: str | None
    deleted: bool  # False in a preview
    images: int  # distinct photos
    shared: int  # of those, the ones that keep their vectors because another dataset or patient uses them
    vectors: int  # photos that lose their vectors, with the unlisted
    unlisted: int  # photos with vectors that no dataset or run lists any longer: nothing says whose they are
    rows: dict[str, int]  # by table
    pictures: list[str]  # files that go, and pages that are cleaned
    runs: list[str]  # that held her rows
    models: list[str]  # that were trained on her, or adapted from one that was; they are left as they are
    elsewhere: dict[str, list[str]]  # her identifiers in other datasets, which keep her until she is deleted there
    unreached: list[str]  # runs whose artifacts are on a tracking server that MLFLOW_TRACKING_URI does not name


def delete(
    dataset: str,
    *,
    patient: str | None = None,
    site: str | None = None,
    yes: bool = False,
    workspace: WorkspaceLike = None,
) -> Deleted:
    """Remove the rows, vectors and pictures of a dataset, or of one patient. Without `yes`, only say what would go.

    The source's files are never touched. A patient stays out of later ingests; a dataset can be ingested again.
    """
    opened = open_workspace(workspace)
    subject, hashed = _identify(opened, dataset, patient, site)
    erasure = _survey(opened, subject)
    if yes and patient is not None:
        add_forgotten(opened, [hashed], erasure.gone)
        dataset_ledger(opened, dataset).fence()  # an ingest in flight now has to look at the list again
        later = _survey(opened, subject)
        erasure = Erasure(subject, later.catalog, erasure.images | later.images, erasure.gone | later.gone)

    feature_sets, ledgers = Ledger.all(opened, "feature_set"), row_ledgers(opened)
    stored = set().union(*map(stored_images, feature_sets))  # before the catalogs, which only then list them all
    unlisted = frozenset(stored - _listed(opened) - erasure.images)
    counts = {ledger: count_rows(ledger, erasure.pick) for ledger in ledgers}
    runs = {ledger.value for ledger in ledgers if ledger.key == "run_id" and counts[ledger]}
    runs |= read_forgotten(opened).runs_of(hashed)
    pictures = Pictures(opened, erasure.gone | unlisted | read_forgotten(opened).images, erasure.images, runs)
    elsewhere = _elsewhere(opened, subject)
    cohorts = _cohorts_with(opened, erasure.subject, erasure.images | set(elsewhere.image_id), hashed)
    if yes:
        marks = [*((hashed, run) for run in runs), *((in_cohort(hashed), run) for run in cohorts)]
        add_forgotten(opened, (), () if patient is None else erasure.gone, marks)
    cleaned, models = pictures.remove(really=yes), _models(opened, cohorts)
    if yes:
        reconnect_copies(opened, erasure, [one.value for one in ledgers if NEAR_COPIES.name in counts[one]])
        _erase(opened, erasure, unlisted)
    return Deleted(
        dataset=dataset,
        patient=subject.patient,
        deleted=yes,
        images=len(erasure.images),
        shared=len(erasure.images - erasure.gone),
        vectors=len(stored & erasure.gone) + len(unlisted),
        unlisted=len(unlisted),
        rows=dict(sum(map(Counter, counts.values()), Counter())),
        pictures=cleaned,
        runs=sorted(runs),
        models=models,
        elsewhere={str(name): sorted(set(own.patient)) for name, own in elsewhere.groupby("dataset")},
        unreached=pictures.unreached(),
    )


def honour_deletions(workspace: Workspace, run_id: str | None = None) -> None:
    """Remove what a job stored of patients who were deleted while it ran: after that run, or after any."""
    if not read_forgotten(workspace).patients:
        return
    for run in [run_ledger(workspace, run_id)] if run_id else Ledger.all(workspace, "run_id"):
        erase_forgotten(run)
    forgotten = read_forgotten(workspace)
    runs = [run_id] if run_id else [run for patient in forgotten.patients for run in forgotten.runs_of(patient)]
    Pictures(workspace, forgotten.images, runs=runs).remove(really=True)
    for ledger in [] if run_id else Ledger.all(workspace, "feature_set"):
        drop_images(ledger, forgotten.images)


def _erase(workspace: Workspace, erasure: Erasure, unlisted: frozenset[str]) -> None:
    for ledger in Ledger.all(workspace, "feature_set"):
        ledger.fence()  # from here on, no worker commits a vector of hers
        drop_images(ledger, erasure.gone | unlisted)
    own = dataset_ledger(workspace, erasure.subject.dataset)
    for ledger in sorted(row_ledgers(workspace), key=lambda ledger: ledger == own):
        if ledger == own and erasure.subject.patient is None:
            own.revise(lambda _: ((), None))
        else:
            erase_rows(ledger, erasure.pick)
            ledger.sweep()
    sweep_scratch(workspace)


def _identify(workspace: Workspace, dataset: str, patient: str | None, site: str | None) -> tuple[Subject, str]:
    """Whom the user means, and the hash under which she is remembered."""
    if site is not None and patient is None:
        raise UserError("--site says which --patient is meant. Give both, or neither to delete the whole dataset.")
    if patient is None:
        if not dataset_ledger(workspace, dataset).snapshot().version:
            read_dataset(workspace, dataset)  # says which datasets there are
        return Subject(dataset), patient_hash(dataset, None, None)

    found = read_dataset(workspace, dataset, [IMAGES])
    known = {
        (row["site"], row["patient"])
        for rows in _patient_rows(workspace)
        for row in rows.filter(among("dataset", [dataset])).group_by(["site", "patient"]).aggregate([]).to_pylist()
    }
    patient, forgotten = patient.strip(), read_forgotten(workspace)
    possible = {None, site, *(where for where, _ in known)}
    sites = [where for where in possible if (where, patient) in known]
    if found.description.options.get("shared_ids") and (sites or forgotten.covers(dataset, None, patient)):
        return Subject(dataset, patient, tuple(possible)), patient_hash(dataset, EVERY_SITE, patient)
    former = _former_sites(workspace, Subject(dataset, patient, tuple(sites)), found[IMAGES])
    sites = [where for where in sites if where not in former]
    # A deleted patient still counts, or the same command again would mean her namesake at another site.
    sites += [where for where in possible - set(sites) if forgotten.covers(dataset, where, patient)]
    matching = [where for where in sites if site is None or (where or "") == site.strip()]
    if len(matching) == 1:
        return Subject(dataset, patient, tuple(matching)), patient_hash(dataset, matching[0], patient)
    if sites:
        listing = ", ".join(sorted(f'"{where or ""}"' for where in sites))
        raise UserError(f'In {dataset}, the sites with a patient "{patient}" are {listing}. Choose one with --site.')
    near = difflib.get_close_matches(patient, {name for _, name in known if name}, 3)
    hint = (
        f"Did you mean {', '.join(near)}?" if near else '`colpo sql "SELECT DISTINCT patient FROM images"` lists them.'
    )
    raise UserError(f'The dataset {dataset} has no patient "{patient}". {hint}{_if_rejected(workspace, dataset)}')


def _if_rejected(workspace: Workspace, dataset: str) -> str:
    found = find_dataset(workspace, dataset, [REJECTED])
    unnamed = found and found[REJECTED]["patient"].null_count
    return " If all her files were rejected, `colpo ingest` the dataset again to record whose they are." * bool(unnamed)


def _former_sites(workspace: Workspace, subject: Subject, catalog: pa.Table) -> dict[str | None, set[str]]:
    """The photos by site, where runs have her under a site that the catalog has since changed or filled in."""
    namesakes = catalog.filter(among("patient", [subject.patient]))
    hers = set(namesakes.filter(among("site", subject.sites))["image_id"].to_pylist())
    photos, present = defaultdict(set), set(namesakes["site"].to_pylist())
    for rows in _patient_rows(workspace):
        for row in rows.filter(among("dataset", [subject.dataset]) & among("patient", [subject.patient])).to_pylist():
            photos[row["site"]].add(row["image_id"])
    return {site: some for site, some in photos.items() if site not in present and some & hers}


def _survey(workspace: Workspace, subject: Subject) -> Erasure:
    images = {
        one for rows in _patient_rows(workspace) for one in rows.filter(subject.condition)["image_id"].to_pylist()
    }
    used: set[str] = set()
    catalog = IMAGES.schema.empty_table()
    for name in descriptions(workspace):
        # A catalog that is lost cannot say what it uses, which matters unless it is the one that goes.
        read = find_dataset if subject == Subject(name) else read_dataset
        if found := read(workspace, name, [IMAGES]):
            rows = found[IMAGES].append_column("dataset", pa.repeat(name, len(found[IMAGES])))
            used.update(rows.filter(~subject.condition)["image_id"].to_pylist())
            catalog = rows if name == subject.dataset else catalog
    if subject.patient is not None:  # without sites, she and a namesake were one patient
        earlier = set().union(*_former_sites(workspace, subject, catalog).values())
        images |= earlier.difference(catalog["image_id"].to_pylist())
    return Erasure(subject, catalog, frozenset(images - {None}), frozenset(images - used - {None}))


def _patient_rows(workspace: Workspace) -> Iterator[pa.Table]:
    needed = {"dataset", "site", "patient", "image_id"}
    return (rows for one in row_ledgers(workspace) for _, rows in naming_rows(one) if needed <= set(rows.column_names))


def _listed(workspace: Workspace) -> set[str]:
    return {image_id for rows in _patient_rows(workspace) for image_id in rows["image_id"].unique().to_pylist()}


def _elsewhere(workspace: Workspace, subject: Subject) -> pd.DataFrame:
    """The rows of other datasets that are the same woman. Where that is in doubt, they count as hers."""
    names = [] if subject.patient is None else list(descriptions(workspace))
    names = [] if names == [subject.dataset] else names
    rows = pd.concat([pd.DataFrame(columns=WHO), *catalogued(workspace, names)], ignore_index=True)
    own = rows.dataset == subject.dataset
    hers = rows[own & (rows.patient == subject.patient) & rows.site.fillna("").isin([s or "" for s in subject.sites])]
    if hers.empty or own.all():
        return rows[:0]
    women = same_women(workspace, pd.concat([rows[~own], rows[own]]), in_doubt_same=True)
    woman = pd.Series(women, [*rows.index[~own], *rows.index[own]])
    return rows[~own & woman.isin(woman[hers.index])]


def _cohorts_with(workspace: Workspace, subject: Subject, images: frozenset[str], hashed: str) -> set[str]:
    """The runs whose cohort has or had her, or one of her photos under another name. A cohort may span datasets."""
    hers, forgotten = subject.condition | among("image_id", images), read_forgotten(workspace)
    return forgotten.runs_of(in_cohort(hashed)) | {
        run_id
        for run_id, record in records(workspace).items()
        if has_in_cohort(run_ledger(workspace, run_id), hers)
        # Deletions of format 1 did not note whether she was in the cohort.
        or (run_id in forgotten.runs_of(hashed) and record.dataset == subject.dataset)
    }


def _models(workspace: Workspace, run_ids: set[str]) -> list[str]:
    """The models that these runs trained, and all that were adapted from them."""
    trained = {run_id: record for run_id, record in records(workspace).items() if record.trained}
    found = run_ids & trained.keys()
    while adapted := {run_id for run_id, record in trained.items() if record.parent in found} - found:
        found |= adapted
    return sorted(trained[run_id].model for run_id in found)
