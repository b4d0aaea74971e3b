"""What a report knows of the patients besides the model's answers: their labels, subgroups, readings and grades."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from colpo_core.cohorts.patients import label_name
from colpo_core.datasets.words import column_name, quoted
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.report.columns import as_levels, as_numbers, in_bands, not_numbers
from colpo_core.report.options import StudyOptions
from colpo_core.report.readings import Reading, positive_values, read_reader, split_rule
from colpo_core.store.verdicts import READING

MOST_UNBANDED = 6  # a column with more different numbers is cut into bands
MOST_SUBGROUPS = 30
MOST_CHARACTERISTICS = 20
MOST_LEVELS = 12


@dataclass(frozen=True)
class Study:
    """Everything is indexed by `case_id`. Where the photos of a case differ in a value, the highest counts."""

    columns: pd.DataFrame = field(default_factory=pd.DataFrame)  # ordered categories
    subgroups: Mapping[str, pd.Series] = field(default_factory=dict)
    readers: Mapping[str, Reading] = field(default_factory=dict)
    characteristics: tuple[str, ...] = ()
    grade: pd.Series | None = None  # the ordered value beneath the target
    unverified: pd.Series | None = None  # whether the reference test was not done
    prevalence: float | None = None


def make_study(
    images: pd.DataFrame,
    labels: pd.DataFrame,
    declared: Mapping[str, Mapping[str, Any]],
    target: Target,
    options: StudyOptions,
    grade: str | None = None,
) -> Study:
    """`labels` has the stored text for each row of `images`, and `declared` what the datasets say of each column."""
    if options.prevalence and target.positive is None:
        raise UserError("--prevalence needs a target of two classes. Leave it out, or join classes with --class.")
    cases, about = images.case_id.to_numpy(), declared.get(target.name, {})
    own = {name: images[name] for name in ("site", "dataset", "visit") if images[name].notna().any()}
    levels = pd.DataFrame(
        {
            name: as_levels(values.reset_index(drop=True), declared.get(str(name), {}).get("classes", ()))
            for name, values in [*own.items(), *labels.items()]
        }
    )
    columns = pd.DataFrame({name: _highest(values, cases) for name, values in levels.items()})

    def named(flag: str, option: str) -> str:
        name = label_name(split_rule(option)[0], levels, "+".join(images.dataset.unique()))
        if levels[name].isna().all():
            raise UserError(f'{flag} {option}: no patient of this run has a value for "{name}". Leave it out.')
        return name

    def key(option: str, others: tuple[str, ...]) -> str:
        """The column's name, unless it is asked for in several ways."""
        names = [column_name(split_rule(one)[0]) for one in others]
        return name if names.count(name := names[others.index(option)]) == 1 else option

    def reading(option: str) -> Reading:
        name = named("--reader", option)
        found = read_reader(option, levels[name], declared.get(name, {}), target)
        gravest = "min" if target.positive_number == 0 else "max"
        return replace(
            found,
            scores=None if found.scores is None else found.scores.groupby(cases).max(),
            calls=None if found.calls is None else found.calls.groupby(cases).agg(gravest),
        )

    unverified, flags = options.unverified or about.get("unverified"), None
    if unverified and (options.unverified or unverified in levels):
        name = named("--unverified", unverified) if options.unverified else unverified
        flags = columns[name].isin(positive_values("--unverified", unverified, levels[name], {}))
    graded = named("--grade", grade) if grade else about.get("grade")
    if graded not in columns and target.name in columns:
        graded = target.name if columns[target.name].nunique() > len(target.classes) else None
    subgroups, readers = tuple(options.subgroups), tuple(options.readers)
    chosen = [named("--characteristic", name) for name in options.characteristics]
    for name in chosen:
        _subgroups(name, columns[name], "--characteristic")
    suited = [
        str(name)
        for name in columns
        if name not in (target.name, "visit") and not name.startswith(READING) and _describes(columns[name])
    ]
    return Study(
        columns,
        {key(one, subgroups): _subgroups(one, columns[named("--subgroup", one)]) for one in subgroups},
        {key(one, readers): reading(one) for one in readers},
        tuple(chosen or suited[:MOST_CHARACTERISTICS]),
        _grades(columns[graded]) if graded in columns else None,
        flags,
        options.prevalence,
    )


def _highest(levels: pd.Series, cases: Any) -> pd.Series:
    codes = levels.cat.codes.groupby(cases).max()
    return pd.Series(pd.Categorical.from_codes(codes, dtype=levels.dtype), codes.index).cat.remove_unused_categories()


def _subgroups(option: str, levels: pd.Series, flag: str = "--subgroup") -> pd.Series:
    (column, sign, rest), numbers = split_rule(option), as_numbers(levels)
    if sign:
        cuts = pd.to_numeric(pd.Series(rest.split(",")), errors="coerce")
        if sign != "=" or cuts.isna().any() or cuts.abs().max() == float("inf"):
            raise UserError(f"--subgroup {option}: give the numbers at which bands start, as in {column}=30,50.")
        if numbers is None:
            raise UserError(
                f"--subgroup {option}: bands need numbers, and the column has {quoted(not_numbers(levels), 5)}. "
                "Correct the sheet, or leave out the cuts."
            )
        return in_bands(numbers, cuts.tolist())
    if numbers is not None and levels.nunique() > MOST_UNBANDED and levels.name not in ("site", "dataset"):
        return in_bands(numbers)
    if levels.nunique() > MOST_SUBGROUPS:
        raise UserError(
            f"{flag} {option}: the column has {levels.nunique():,} values, such as "
            f"{quoted(not_numbers(levels)[:3] or levels.cat.categories[:3])}, and the limit is {MOST_SUBGROUPS}. "
            "Choose a column of categories, or of numbers alone."
        )
    return levels


def _grades(levels: pd.Series) -> pd.Series | None:
    if levels.nunique() <= MOST_SUBGROUPS:
        return levels
    return None if (numbers := as_numbers(levels)) is None else in_bands(numbers)


def _describes(levels: pd.Series) -> bool:
    """Free text and identifiers do not, and must not be listed."""
    distinct = levels.nunique()
    if distinct < 2:
        return False
    if distinct <= MOST_LEVELS:
        return bool(distinct <= levels.count() / 2)
    if (numbers := as_numbers(levels)) is None:
        return False
    serial = distinct == levels.count() and (numbers.dropna() % 1 == 0).all() and numbers.median() > 999
    return not serial
