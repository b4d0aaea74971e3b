"""Which of a column's values is graver, where the values leave no doubt.

A value counts only if the whole of it is a known term: "CIN3 p16 negative" and "Non-keratinizing SCC" are not.
"""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from math import inf

from colpo_core.datasets.words import natural_key, value_key

Span = tuple[float, float]  # the mildest and the gravest grade that a term covers
Scale = Mapping[str, Span]  # by a regular expression for the value's key

NOTHING = r"-|no|none|false|absent|negative|normal|healthy|nilm|cin0|controls?"
ANSWERS = r"-|\+|no|yes|false|true|absent|present"
FINDINGS: Scale = {
    NOTHING: (0, 0),
    r"benign": (1, 1),
    r"inflammation|cervicitis|metaplasia": (1, 1),
    r"ascus": (2, 2),
    r"cin1|lsil|low(grade)?": (3, 3),
    r"cin2": (4, 4),
    r"cin3": (5, 5),
    r"hsil|high(grade)?|precancer": (4, 5),
    r"ais|cis": (6, 6),
    r"scc|cancer|(adeno)?carcinoma|invasive|malignant": (7, 7),
    r"<cin2|(<=|≤)cin1": (0, 3),
    r"cin2\+|(>=|≥)cin2": (4, 7),
    r"<cin3|(<=|≤)cin2": (0, 4),
    r"cin3\+|(>=|≥)cin3": (5, 7),
    r"(no|not|non)(cancer|malignant)": (0, 6),
    r"\+|yes|true|present|positive|abnormal": (1, 7),
}
DEGREES: Scale = {
    NOTHING: (0, 0),
    r"low|mild|minor": (1, 1),
    r"moderate|medium|intermediate": (2, 2),
    r"high|major|severe": (3, 3),
}
VIA: Scale = {r"negative": (0, 0), r"positive": (1, 1), r"suspicious(ofcancer)?": (2, 2)}
_NUMBER = r"-?\d+(?:[.,]\d+)?"
_NUMBERED = r"(cin|type|tz|grade|stage|swede)(\d+)"
_UNKNOWN_GRADE = 3.5  # for display: after "normal" and before "cancer"


def certain_order(values: Iterable[str]) -> list[str] | None:
    """The values from mildest to gravest, numbers by value, or None where that order is not certain."""
    values = list(values)
    return _sorted({value: _number_span(value) for value in values}) or order_of_terms(values)


def order_of_terms(values: Sequence[str]) -> list[str] | None:
    """Like `certain_order`, but from words alone: a bare number may be a code."""
    keys = {value: value_key(value) for value in values}
    for scale in (FINDINGS, DEGREES, VIA):
        if order := _sorted({value: _span(key, scale) for value, key in keys.items()}):
            return order
    numbered = [re.fullmatch(_NUMBERED, key) for key in keys.values()]
    if all(numbered) and len({found[1] for found in numbered if found}) == 1:
        return sorted(values, key=natural_key)
    return _order_of_two(keys) if len(keys) == 2 else None


def order_of_groups(groups: Mapping[str, Sequence[str]]) -> list[str] | None:
    """The order of named groups of values, from their names or else from the findings in them."""
    spans: dict[str, Span | None] = {}
    for group, values in groups.items():
        keys = [value_key(value) for value in values]
        found = [span for key in keys if not re.fullmatch(ANSWERS, key) and (span := _span(key, FINDINGS))]
        spans[group] = (min(found)[0], max(high for _, high in found)) if len(found) == len(keys) else None
    return order_of_terms(list(groups)) or _sorted(spans)


def in_order(values: Iterable[str]) -> list[str]:
    """For display: the certain order if there is one, and else known terms by grade with the rest among them."""

    def place(value: str) -> tuple[object, ...]:
        return _span(value_key(value), FINDINGS) or (_UNKNOWN_GRADE,), natural_key(value), value

    values = list(values)
    return certain_order(values) or sorted(values, key=place)


def _order_of_two(keys: dict[str, str]) -> list[str] | None:
    """`HPV-` comes before `HPV+`, and nothing is milder than `normal`."""
    start = len(posixpath.commonprefix(list(keys.values())))
    for mild, grave in (list(keys), list(keys)[::-1]):
        signs = keys[mild][start:], keys[grave][start:]
        if signs in (("-", "+"), ("neg", "pos"), ("negative", "positive")):
            return [mild, grave]
        if re.fullmatch(NOTHING, keys[mild]) and not (_span(keys[grave], FINDINGS) or keys[grave] == "0"):
            return [mild, grave]
    return None


def _span(key: str, scale: Scale) -> Span | None:
    return next((span for term, span in scale.items() if re.fullmatch(term, key)), None)


def _number_span(value: str) -> Span | None:
    """A number, a range such as `5-6`, or a bound such as `<5` or `7+`."""
    key = value_key(value)
    if not (found := re.fullmatch(rf"([<>]=?|[≤≥])?({_NUMBER})(?:-({_NUMBER})|(\+))?", key)):
        return None
    low, high = (float(number.replace(",", ".")) for number in (found[2], found[3] or found[2]))
    strict = 1e-9 if found[1] in ("<", ">") else 0
    if key.startswith(("<", "≤")):
        return -inf, high - strict
    return (low + strict, inf) if found[1] or found[4] else (low, high)


def _sorted(spans: Mapping[str, Span | None]) -> list[str] | None:
    """The names by their spans, if each has one and no two overlap."""
    known = sorted((span, name) for name, span in spans.items() if span)
    if len(known) < len(spans) or any(mild[1] >= grave[0] for (mild, _), (grave, _) in pairwise(known)):
        return None
    return [name for _, name in known]
