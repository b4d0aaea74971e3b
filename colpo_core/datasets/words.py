"""When two things that people typed are the same thing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import lru_cache

INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff\u00ad]")
DASHES = re.compile("[\u2010-\u2015\u2212]")
ROMAN = {"i": "1", "ii": "2", "iii": "3"}
SHORT = {"y": "yes", "n": "no", "pos": "positive", "neg": "negative"}
NO_RESULT = re.compile(
    r"|[-?.]+|n[./]?[ad]\.?|nan|nat|<na>|null|\\n|unk|tb[acd]|#n/a|#[a-z]+[!?]|#div/0!|missing|unlabell?ed"
    r"|no(data|result|biopsy)|inconclusive|indeterminate|inadequate|unsatisfactory"
    r"|not(done|available|applicable|known|tested|recorded|assessed|performed|taken|reported)"
    r"|.*(unknown|pending|awaiting|awaited).*"
)
# Beside its opposite, such a value is an answer.
OPPOSITES = {"-": "+", "inadequate": "adequate", "unsatisfactory": "satisfactory"}


def tidy(text: str) -> str:
    """The text without stray or invisible spaces."""
    if not text.isascii():
        text = INVISIBLE.sub("", unicodedata.normalize("NFC", text))
    return " ".join(text.split())


def name_key(text: str) -> str:
    """The text in the form by which identifiers and file names are compared: tidied, and without case."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def plain_number(text: str) -> str:
    """`7` for `7.0` and `7E+00`, as exports write it. Any other text, `007` too, stays as it is."""
    number = unicodedata.normalize("NFKC", text)
    if re.fullmatch(r"-?\d+(\.\d+)?[eE][-+]\d\d", number):
        return f"{Decimal(number).normalize():f}"
    found = re.fullmatch(r"(-?\d+)([.,]00?)?", number)
    return found[1] if found else text


@lru_cache(maxsize=4096)
def value_key(value: str) -> str:
    """What labels are compared by: `CIN 2`, `cin-2` and `CIN II` agree, and so do `1` and `1.0`."""
    key = DASHES.sub("-", name_key(value)).replace(" ", "")
    key = re.sub(r"(?<=[a-z])[-_](?=\w)", "", key)
    key = re.sub(r"^(cin|type)(i{1,3})(?![a-z])", lambda found: found[1] + ROMAN[found[2]], key)
    return SHORT.get(key) or plain_number(key)


def column_name(title: str) -> str:
    """The name that a column is stored under: `Histology result` is `histology_result`."""
    return re.sub(r"[^\w+]+", "_", name_key(title)).strip("_")


def is_no_result(value: str) -> bool:
    """Whether the value says `unknown`, `pending` or the like."""
    return NO_RESULT.fullmatch(value_key(value)) is not None


def results(values: Iterable[str]) -> list[str]:
    """Those of a column's values that state a finding."""
    keys = {value: value_key(value) for value in values}
    present = set(keys.values())
    return [value for value, key in keys.items() if not is_no_result(value) or OPPOSITES.get(key) in present]


def usual_spellings(counts: Counter[str], key: Callable[[str], str] = value_key) -> dict[str, str]:
    """Map each spelling to the commonest one that means the same."""
    usual: dict[str, str] = {}
    for value in sorted(counts, key=lambda value: (-counts[value], len(value), value)):
        usual.setdefault(key(value), value)
    return {value: usual[key(value)] for value in counts}


def natural_key(text: str) -> list[tuple[float, str]]:
    """Sorts numbers by value, inside words too."""
    key = value_key(text)
    if re.fullmatch(r"-?\d+([.,]\d+)?", key):
        return [(float(key.replace(",", ".")), "")]
    return [(float(digits or "inf"), word) for digits, word in re.findall(r"(\d+)|(\D+)", key)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def few(items: Sequence[str], limit: int = 8) -> str:
    """The first items of a list, for a message."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def quoted(values: Iterable[str], limit: int = 12) -> str:
    return few([f'"{value}"' for value in values], limit)
