"""The tables, defined once. `schemas/tables.json` is written from them."""

from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    about: str
    schema: pa.Schema
    partitions: tuple[str, ...]  # folder names, left out of the files; the first one has its own commit log

    @property
    def stored(self) -> pa.Schema:
        """The columns inside a file."""
        return pa.schema([field for field in self.schema if field.name not in self.partitions])

    def of(self, rows: list[dict]) -> pa.Table:
        """Rows as they are stored. Columns that a row leaves out are null."""
        return pa.Table.from_pylist(rows, schema=self.stored)


def _table(name: str, about: str, partitions: tuple[str, ...], **columns: pa.DataType) -> Table:
    return Table(name, about, pa.schema(columns.items()), partitions)


TEXT, INTEGER, REAL = pa.string(), pa.int32(), pa.float64()
# Elements that cannot be null need no validity levels, which makes Parquet lists quicker to read.
VECTOR = pa.list_(pa.field("element", pa.float32(), nullable=False))
PROBABILITIES = pa.map_(TEXT, REAL)

IMAGES = _table(
    "images",
    "One row per dataset and path.",
    ("dataset",),
    dataset=TEXT,
    path=TEXT,
    image_id=TEXT,
    patient=TEXT,
    visit=TEXT,
    view=TEXT,
    site=TEXT,
    width=INTEGER,
    height=INTEGER,
    blur=REAL,
    glare=REAL,
    exposure=REAL,
    cervix_mask=TEXT,
    lesion_mask=TEXT,
    bytes=pa.int64(),
    modified_ns=pa.int64(),
    recoloured=pa.bool_(),
)
LABELS = _table(
    "labels",
    "One row per dataset, path and target that has a value.",
    ("dataset",),
    dataset=TEXT,
    path=TEXT,
    image_id=TEXT,
    target=TEXT,
    value=TEXT,
)
REJECTED = _table(
    "rejected",
    "One row per file or sheet row that was left out.",
    ("dataset",),
    dataset=TEXT,
    path=TEXT,
    reason=TEXT,
    image_id=TEXT,
    patient=TEXT,
    site=TEXT,
)
FINGERPRINTS = _table(
    "fingerprints",
    "One row per dataset and distinct image: what near copies are found by.",
    ("dataset",),
    dataset=TEXT,
    image_id=TEXT,
    fingerprint=pa.binary(),
)
NEAR_COPIES = _table(
    "near_copies",
    "One row per pair of different files that show one photo, found when the dataset was ingested.",
    ("dataset",),
    dataset=TEXT,
    image_id=TEXT,
    other_image_id=TEXT,
)
FEATURE_SETS = _table(
    "feature_sets",
    "One row per way of computing features.",
    ("feature_set",),
    feature_set=TEXT,
    backbone=TEXT,
    precision=TEXT,
    weights_sha256=TEXT,
    preprocessing=TEXT,
    augmentation=TEXT,
)
FEATURES = _table(
    "features",
    "One row per feature set, image, variant and block.",
    ("feature_set", "block"),
    feature_set=TEXT,
    image_id=TEXT,
    variant=INTEGER,
    block=INTEGER,
    gap=VECTOR,
    gmp=VECTOR,
    cls=VECTOR,
    wap=VECTOR,
    has_cervix=pa.bool_(),
    measures=VECTOR,
    colour=VECTOR,
    box=VECTOR,
    cervix=REAL,
)
COHORTS = _table(
    "cohorts",
    "One row per run, repeat and image of its cohort. Images that only helped to train have no fold and no label.",
    ("run_id",),
    run_id=TEXT,
    repeat=INTEGER,
    fold=INTEGER,
    dataset=TEXT,
    path=TEXT,
    image_id=TEXT,
    patient=TEXT,
    visit=TEXT,
    view=TEXT,
    site=TEXT,
    case_id=INTEGER,
    fold_group=INTEGER,
    label=TEXT,
    grade=REAL,
)
PREDICTIONS = Table(
    "predictions",
    "One row per run, repeat and held-out image.",
    pa.schema(
        [
            *COHORTS.schema,
            ("predicted", TEXT),
            ("probabilities", PROBABILITIES),
            ("threshold", REAL),
            ("reason", TEXT),
            ("case_probabilities", PROBABILITIES),
        ]
    ),
    ("run_id",),
)
ANSWERS = _table(
    "answers",
    "One row per batch prediction and image.",
    ("run_id",),
    run_id=TEXT,
    model=TEXT,
    dataset=TEXT,
    path=TEXT,
    image_id=TEXT,
    patient=TEXT,
    site=TEXT,
    label=TEXT,
    probabilities=PROBABILITIES,
    reason=TEXT,
    visit=TEXT,
    view=TEXT,
    case_id=INTEGER,
    case_label=TEXT,
    case_probabilities=PROBABILITIES,
    case_reason=TEXT,
    threshold=REAL,
)
EXPLANATIONS = _table(
    "explanations",
    "One row per run, image, method and explained class. Scores are null where the image has no lesion in a mask.",
    ("run_id",),
    run_id=TEXT,
    dataset=TEXT,
    path=TEXT,
    image_id=TEXT,
    patient=TEXT,
    site=TEXT,
    fold=INTEGER,
    method=TEXT,
    explained=TEXT,
    predicted=TEXT,
    map=TEXT,
    overlay=TEXT,
    shares=pa.map_(TEXT, REAL),
    mask_id=TEXT,
    peak_inside=pa.bool_(),
    touches=pa.bool_(),
    overlap=REAL,
    pixel_auroc=REAL,
    deletion=REAL,
    deletion_curve=pa.list_(REAL),
    randomised=REAL,
)
VERDICTS = _table(
    "verdicts",
    "One row per reviewer's verdict, or undo of one, and photo that it is about.",
    ("reviewed",),
    reviewed=TEXT,  # the dataset again: a partition by `dataset` would be replaced at each ingest
    dataset=TEXT,
    number=INTEGER,
    time=pa.timestamp("us", "UTC"),
    reviewer=TEXT,
    verdict=TEXT,
    target=TEXT,
    label=TEXT,
    value=TEXT,
    note=TEXT,
    blind=pa.bool_(),
    undoes=INTEGER,
    run_id=TEXT,
    path=TEXT,
    image_id=TEXT,
    patient=TEXT,
    visit=TEXT,
    site=TEXT,
)

TABLES = {
    table.name: table
    for table in (
        IMAGES,
        LABELS,
        REJECTED,
        FINGERPRINTS,
        NEAR_COPIES,
        FEATURE_SETS,
        FEATURES,
        COHORTS,
        PREDICTIONS,
        ANSWERS,
        EXPLANATIONS,
        VERDICTS,
    )
}

# Files of format 1 lack these columns. They are read as null, so no stored file has to be rewritten.
ADDED_COLUMNS = {
    IMAGES.name: ("recoloured",),
    REJECTED.name: ("patient", "site"),
    FEATURES.name: ("wap", "colour", "box", "cervix"),
    COHORTS.name: ("grade",),
    PREDICTIONS.name: ("grade", "case_probabilities"),
    ANSWERS.name: ("visit", "view", "case_id", "case_label", "case_probabilities", "case_reason", "threshold"),
}
