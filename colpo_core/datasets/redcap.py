"""A REDCap export, in which a patient's values stand on one row and her photos on others."""

from collections import Counter
from collections.abc import Collection, Iterable

from colpo_core.datasets.rows import Record
from colpo_core.datasets.words import few, results, value_key

# As a raw export and as a labelled one title them.
EVENT = ("redcap_event_name", "event_name")
GROUP = ("redcap_data_access_group", "data_access_group")
REPEAT = ("redcap_repeat_instrument", "redcap_repeat_instance", "repeat_instrument", "repeat_instance")
OWN_COLUMNS = (*EVENT, *REPEAT, "redcap_survey_identifier", "survey_identifier")


def is_redcap(columns: Collection[str]) -> bool:
    labelled = "repeat_instrument" in columns or {"record_id", "event_name"} <= set(columns)
    return labelled or any(name.startswith("redcap_") for name in columns)


def record_column(columns: list[str]) -> str:
    """A project may rename its record identifier, which an export puts first."""
    return "record_id" if "record_id" in columns else next(filter(None, columns))


def default_roles(columns: list[str]) -> dict[str, str]:
    """Records are patients, events are visits, and access groups are sites."""
    found = {role: name for role, names in (("visit", EVENT), ("site", GROUP)) for name in names if name in columns}
    return {"patient": record_column(columns), **found}


def fill_in(records: Iterable[list[Record]], has_paths: bool) -> tuple[list[Record], list[str]]:
    """Copy each record's values to its photo rows. Returns the rows that remain, and notes for the user.

    A value holds for the photos of its own event. It reaches her other events only if its column is never
    filled in an event with photos, as with a form for enrolment.
    """
    records = list(records)
    for rows in records:
        for role in ("patient", "site"):
            if fact := next((row.facts[role] for row in rows if role in row.facts), None):
                for row in rows:
                    row.facts.setdefault(role, fact)
    every = [row for rows in records for row in rows]
    if not has_paths:
        return every, []
    photo_events = {row.facts.get("visit") for row in every if "path" in row.facts}
    by_event = {name for row in every if row.facts.get("visit") in photo_events for name in row.labels}
    kept: list[Record] = []
    disputed: Counter[str] = Counter()
    for rows in records:
        photos = [row for row in rows if "path" in row.facts]
        disputed.update({name for photo in photos for name in _fill_photo(photo, rows, by_event)})
        kept += photos or rows[:1]
    counts = few([f"{name} ({count:,})" for name, count in disputed.items()])
    return kept, [f"Columns left blank for patients whose repeated forms disagree: {counts}."] if disputed else []


def _fill_photo(photo: Record, rows: list[Record], by_event: set[str]) -> list[str]:
    """Returns the columns for which her rows give several values."""
    offered: dict[str, list[str]] = {}
    for row in rows:
        if "path" not in row.facts:
            for name, value in row.labels.items():
                if name not in photo.labels and (
                    name not in by_event or row.facts.get("visit") == photo.facts.get("visit")
                ):
                    offered.setdefault(name, []).append(value)
    distinct = {
        name: {value_key(value): value for value in results(values) or values[:1]} for name, values in offered.items()
    }
    photo.labels |= {name: min(values.values()) for name, values in distinct.items() if len(values) == 1}
    return [name for name, values in distinct.items() if len(values) > 1]
