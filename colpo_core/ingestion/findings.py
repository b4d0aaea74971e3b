"""What a user should know of a dataset: what changed, its classes, and which patients need a second look."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from colpo_core.datasets.severity import in_order
from colpo_core.datasets.targets import MAX_CLASSES
from colpo_core.datasets.words import natural_key, results, value_key
from colpo_core.ingestion.copies import copy_pairs, image_ids
from colpo_core.ingestion.rows import columns
from colpo_core.store.catalog import Dataset
from colpo_core.store.tables import IMAGES, LABELS

Values = dict[str, dict[str, str]]  # path to target to value


@dataclass(frozen=True)
class Changes:
    """Paths, by what happened to them since the last ingest."""

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)  # their new paths
    removed: list[str] = field(default_factory=list)
    relabelled: list[str] = field(default_factory=list)  # a label, the patient, the visit, the view or the site


@dataclass(frozen=True)
class Conflict:
    patient: str
    visit: str | None
    target: str
    values: list[str]


@dataclass(frozen=True)
class SharedPhoto:
    patients: list[str]
    conflicts: dict[str, list[str]]  # by target, each patient's value


class Patient(NamedTuple):
    site: str | None
    identifier: str

    def __str__(self) -> str:
        return f"{self.identifier} ({self.site})" if self.site else self.identifier


def labels_by_path(dataset: Dataset | None) -> Values:
    labels: Values = defaultdict(dict)
    for path, target, value in columns(dataset, LABELS, "path", "target", "value"):
        labels[path][target] = value
    return labels


def patients_by_path(dataset: Dataset) -> dict[str, Patient]:
    shared = dataset.description.options.get("shared_ids")
    rows = columns(dataset, IMAGES, "path", "site", "patient")
    return {path: Patient(None if shared else site, patient) for path, site, patient in rows}


def compare(before: Dataset | None, after: Dataset) -> Changes:
    def state(dataset: Dataset | None) -> dict[str, tuple[str, object]]:
        labels = labels_by_path(dataset)
        rows = columns(dataset, IMAGES, "path", "image_id", "patient", "visit", "view", "site")
        return {
            path: (image_id, (facts, {target: value_key(value) for target, value in labels[path].items()}))
            for path, image_id, *facts in rows
        }

    if before is None:
        return Changes(added=after[IMAGES]["path"].to_pylist())
    old, new, changes = state(before), state(after), Changes()
    gone = defaultdict(list)
    for path in sorted(old.keys() - new.keys()):
        gone[old[path][0]].append(path)
    for path, (image_id, said) in new.items():
        origin = path if path in old else gone[image_id].pop() if gone[image_id] else None
        if origin is None:
            changes.added.append(path)
            continue
        if origin != path:
            changes.moved.append(path)
        if old[origin][0] != image_id:
            changes.changed.append(path)
        if old[origin][1] != said:
            changes.relabelled.append(path)
    changes.removed.extend(sorted(path for paths in gone.values() for path in paths))
    return changes


def count_classes(dataset: Dataset, labels: Values, patients: dict[str, Patient]) -> dict[str, dict]:
    """Images and patients by target and value. A column with too many values for a target has no entries."""
    members: dict[str, dict[str, list[Patient]]] = defaultdict(lambda: defaultdict(list))
    for path, values in labels.items():
        for target, value in values.items():
            members[target][value].append(patients[path])
    counts: dict[str, dict] = {}
    for target, groups in sorted(members.items(), key=lambda item: item[0] not in dataset.description.targets):
        findings = results(groups)
        declared = [name for name in dataset.description.targets.get(target, {}).get("classes", ()) if name in groups]
        order = [] if len(findings) > MAX_CLASSES else [*declared, *in_order(findings), *groups]
        counts[target] = {value: {"images": len(groups[value]), "patients": len({*groups[value]})} for value in order}
    return counts


def findings_only(labels: Values, classes: dict[str, dict]) -> Values:
    """The labels without `unknown` and the like, and without columns such as notes and ages."""
    stated = {target: set(results(values)) for target, values in classes.items()}
    return defaultdict(
        dict,
        {path: {t: value for t, value in row.items() if value in stated[t]} for path, row in labels.items()},
    )


def find_conflicts(dataset: Dataset, labels: Values, patients: dict[str, Patient]) -> list[Conflict]:
    """Patients whose images disagree within one visit."""
    first: dict[tuple[Patient, str | None, str], str] = {}
    values: dict[tuple[Patient, str | None, str], set[str]] = defaultdict(set)
    for path, visit in columns(dataset, IMAGES, "path", "visit"):
        for target, value in labels[path].items():
            key = patients[path], visit, target
            if first.setdefault(key, value) != value:
                values[key] |= {first[key], value}
    return [Conflict(str(who), visit, target, in_order(found)) for (who, visit, target), found in values.items()]


def find_shared_photos(dataset: Dataset, labels: Values, patients: dict[str, Patient]) -> list[SharedPhoto]:
    """Patients who are joined by an exact or a near copy."""
    paths = defaultdict(list)
    for path, image_id in columns(dataset, IMAGES, "path", "image_id"):
        paths[image_id].append(path)
    copies = [same for same in paths.values() if same[1:]]
    copies += [paths[a] + paths[b] for a, b in copy_pairs(dataset)]
    found = {}
    for same in copies:
        owners = {patients[path]: labels[path] for path in same}
        for one, other in pairwise(sorted(owners, key=lambda owner: natural_key(str(owner)))):
            a, b = owners[one], owners[other]
            differing = {target: [a[target], b[target]] for target in a if b.get(target, a[target]) != a[target]}
            found[one, other] = SharedPhoto([str(one), str(other)], differing)
    return sorted(found.values(), key=lambda shared: natural_key(shared.patients[0]))


def count_copies_elsewhere(dataset: Dataset, others: list[Dataset]) -> dict[str, int]:
    """By other dataset, how many of these photos it holds too, exactly or nearly."""
    ours, pairs = image_ids(dataset), copy_pairs(dataset, *others)
    counts: Counter[str] = Counter()
    for other in others:
        theirs = image_ids(other)
        near = {a for pair in pairs for a, b in (pair, pair[::-1]) if b in theirs}
        counts[other.name] = len(ours & (theirs | near))
    return dict(+counts)
