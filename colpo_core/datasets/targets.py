"""From the values of a label column to the classes that a model tells apart."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from colpo_core.datasets.words import name_key, natural_key, quoted, results, usual_spellings, value_key
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target

MAX_CLASSES = 20
UNGRADED = 4  # so that any other finding comes after "normal" and before "cancer"
# The first pattern that a value's key matches gives its severity.
SEVERITY = [
    (re.compile(pattern), severity)
    for pattern, severity in [
        (
            r"(0|-|no|none|false|absent|nilm|cin0|controls?)$|normal|healthy|benign|.*negative|[a-z]+-$",
            0,
        ),
        (r"others?$|rest$|inflammat|cervicitis|metaplasia", 1),
        (r"ascus", 2),
        (r"<|≤|low|lsil|mild|minor|cin1(?!\d)", 3),
        (r"moderate|medium|intermediate|[>=≥]*cin2(?!\d)", 5),
        (r"high|hsil|major|asch", 6),
        (r"severe|[>=≥]*cin\d", 7),
        (r"(ais|cis)$|.*insitu|precancer", 8),
        (r"(\+|yes|true|present)$|abnormal|.*positive", 9),
        (r"suspic|suspect", 10),
        (r"scc$|.*(cancer|carcinoma|invasive|malignan)", 11),
    ]
]
NEGATION = re.compile(r"(no|not|without)[ _-]|non")
GROUPING = "--class NAME=VALUE,VALUE (once for each class, mildest first)"


def severity(value: str) -> int:
    """How grave the words say that a finding is."""
    if NEGATION.match(name_key(value)):
        return 0
    return next((rank for pattern, rank in SEVERITY if pattern.match(value_key(value))), UNGRADED)


def in_order(values: Iterable[str]) -> list[str]:
    """Mildest first, and numbers by value."""
    values = list(values)
    if all(re.fullmatch(r"[-\d.,]*\d", value_key(value)) for value in values):
        return sorted(values, key=natural_key)
    return sorted(values, key=lambda value: (severity(value), natural_key(value)))


def resolve_target(
    name: str,
    counts: Mapping[str, int],
    declared: Mapping[str, Any] | None,
    classes: Sequence[str] = (),
    positive: str | None = None,
) -> tuple[Target, dict[str, str]]:
    """The target, and the class of each stored value. Values that have no class are to be left out.

    `counts` has each stored value's number of images, `declared` is what the dataset says of the target,
    and each of `classes` is `NAME=VALUE,VALUE` or `VALUE`.
    """
    declared = declared or {}
    known = list(declared.get("classes", ()))
    groups = _asked_for(name, counts, known, classes) if classes else _found(name, counts, known)
    if len(groups) < 2:
        held = quoted(in_order(counts)) or "none"
        raise UserError(
            f'"{name}" has {"only one class" if groups else "no class"} here, and a model needs two. '
            f"Its values: {held}. Choose other images or another target, or name the classes with {GROUPING}."
        )
    order = tuple(groups)
    chosen = _positive(name, groups, positive, None if classes else declared.get("positive"))
    grouping = {value: group for group in order for value in groups[group]}
    graded = all(re.search(r"\d", group) or severity(group) != UNGRADED for group in order)
    return Target(name, order, chosen, bool(classes or known or graded), grouping), grouping


def _found(name: str, counts: Mapping[str, int], known: Sequence[str]) -> dict[str, list[str]]:
    usual = usual_spellings(Counter({value: counts[value] for value in results(counts)}))
    declared = {value_key(value): value for value in known}
    groups: dict[str, list[str]] = {}
    for value, spelling in usual.items():
        groups.setdefault(declared.get(value_key(value), spelling), []).append(value)
    if len(groups) > MAX_CLASSES:
        raise UserError(
            f'"{name}" has {len(groups):,} different values ({quoted(in_order(groups), 5)}), like '
            f"a measurement or an identifier. Choose another target, or group the values with {GROUPING}."
        )
    order = [group for group in known if group in groups] + in_order(groups.keys() - set(known))
    return {group: groups[group] for group in order}


def _asked_for(
    name: str, counts: Mapping[str, int], known: Sequence[str], classes: Sequence[str]
) -> dict[str, list[str]]:
    stored: dict[str, list[str]] = {value_key(value): [] for value in known}
    for value in counts:
        stored.setdefault(value_key(value), []).append(value)
    groups: dict[str, list[str]] = {}
    owners: dict[str, str] = {}
    for option in classes:
        # A value may itself hold "=" or ",".
        group, _, listed = ("", "", option) if value_key(option) in stored else option.rpartition("=")
        values = [listed] if value_key(listed) in stored else [v for v in listed.split(",") if v.strip()]
        if unknown := [value.strip() for value in values if value_key(value) not in stored]:
            raise UserError(
                f'--class {option}: "{name}" has no value {quoted(unknown)}. '
                f"Its values: {quoted(in_order(counts), MAX_CLASSES)}."
            )
        members = [member for value in values for member in stored[value_key(value)]]
        if not members:
            raise UserError(f'--class {option}: no image has such a value of "{name}". Leave the class out.')
        if not group.strip() and len(values) > 1:
            raise UserError(f"--class {option}: give the class a name, as in --class NAME={listed}.")
        group = group.strip() or max(members, key=lambda member: counts[member])
        if value_key(group) in map(value_key, groups):
            raise UserError(f'The class "{group}" is given twice. List all its values in one --class.')
        for member in members:
            if owners.setdefault(member, group) != group:
                raise UserError(f'"{member}" is in both "{owners[member]}" and "{group}". Keep it in one class.')
        groups[group] = members
    return groups


def _positive(name: str, groups: dict[str, list[str]], asked: str | None, declared: str | None) -> str | None:
    if asked is not None:
        named = [group for group in groups if value_key(group) == value_key(asked)]
        if not named:
            raise UserError(f'--positive {asked}: the classes of "{name}" are {quoted(groups)}. Name one of them.')
        if len(groups) > 2:
            raise UserError(
                f'--positive needs two classes, and "{name}" has {len(groups)}: {quoted(groups)}. '
                f"Group them with {GROUPING}."
            )
        return named[0]
    if len(groups) > 2:
        return None
    if declared in groups:
        return declared
    first, second = groups
    obviously_graver = severity(first) > severity(second) and (severity(first) != UNGRADED or not severity(second))
    return first if obviously_graver else second
