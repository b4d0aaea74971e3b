"""From the values of a label column to the classes that a model tells apart."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from colpo_core.datasets.severity import ANSWERS, certain_order, in_order, order_of_groups
from colpo_core.datasets.words import quoted, results, usual_spellings, value_key
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target

MAX_CLASSES = 20
GROUPING = "--class NAME=VALUE,VALUE (once for each class, mildest first)"
HEALTHY_TITLE = re.compile(r"(^|_)(normal|healthy|benign|negative|nilm|control)($|_)|^no_")


def grade_order(values: Iterable[str], declared: Sequence[str] = ()) -> list[str] | None:
    """A column's values from mildest to gravest, or None where that order is not certain.

    Numbers go by value, and `declared` is the order that the dataset gives. `unknown` and the like are left out.
    """
    stated = sorted(set(results(values)))
    order = [value_key(value) for value in declared]
    keys = {value_key(value): value for value in stated}
    if not keys.keys() <= set(order):
        if (certain := certain_order(keys.values())) is None:
            return None
        order = [value_key(value) for value in certain]
    return sorted(stated, key=lambda value: order.index(value_key(value)))


def resolve_target(
    name: str,
    counts: Mapping[str, int],
    declared: Mapping[str, Any] | None,
    classes: Sequence[str] = (),
    positive: str | None = None,
) -> tuple[Target, dict[str, str]]:
    """The target, and the class of each stored value. Values that have no class are to be left out.

    `counts` has each stored value's number of images, `declared` is what the dataset says of the target,
    and each of `classes` is `NAME=VALUE,VALUE` or `VALUE`. The classes come mildest first exactly when the
    target is `ordered`. Of two classes whose order nothing shows, the user must name the positive one.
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
    asked = None if positive is None else _named_positive(name, groups, positive)
    order = _stated_order(groups, asked) if classes else _evident_order(name, list(groups), known)
    if len(groups) == 2 and order is None and not classes:
        if asked is None:
            raise UserError(
                f'The values of "{name}" do not show which is the finding to detect: {quoted(groups)}. '
                f"Name it with --positive VALUE, or give the order with {GROUPING}."
            )
        order = sorted(groups, key=lambda group: group == asked)
    ordered, order = order is not None, order or list(groups)
    if len(groups) == 2 and asked is None:
        asked = declared["positive"] if not classes and declared.get("positive") in groups else order[-1]
    grouping = {value: group for group in order for value in groups[group]}
    return Target(name, tuple(order), asked, ordered, grouping), grouping


def _stated_order(groups: dict[str, list[str]], positive: str | None) -> list[str] | None:
    """That of the --class options, unless known terms show another. A positive first class casts doubt on it."""
    return order_of_groups(groups) or (None if positive == next(iter(groups)) else list(groups))


def _evident_order(name: str, groups: list[str], declared: Sequence[str]) -> list[str] | None:
    if set(groups) <= set(declared):
        return groups
    if len(groups) > 2:
        return certain_order(groups)
    keys = {value_key(group) for group in groups}
    if HEALTHY_TITLE.search(name) and any(re.fullmatch(rf"{ANSWERS}|0", key) for key in keys):
        return None  # "yes" under "normal" is the healthy class
    if all(map(str.isdigit, keys)) and "0" not in keys:
        return None  # 1 and 2 are codes, and often mean yes and no
    return certain_order(groups)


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


def _named_positive(name: str, groups: dict[str, list[str]], asked: str) -> str:
    named = [group for group in groups if value_key(group) == value_key(asked)]
    if not named:
        raise UserError(f'--positive {asked}: the classes of "{name}" are {quoted(groups)}. Name one of them.')
    if len(groups) > 2:
        raise UserError(
            f'--positive needs two classes, and "{name}" has {len(groups)}: {quoted(groups)}. '
            f"Group them with {GROUPING}."
        )
    return named[0]
