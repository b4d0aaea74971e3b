"""Who each photo belongs to, from what the user said."""

import re
from collections import Counter

from colpo_core.datasets.rows import NONE, Listing, Options, Photo
from colpo_core.datasets.views import view_of
from colpo_core.datasets.words import column_name, few, name_key, quoted, tidy, usual_spellings
from colpo_core.errors import UserError

PIECES = {"**/": "(?:.*/)?", "*": "[^/]*?"}


def no_patients(cause: str, example: str) -> UserError:
    return UserError(
        f"{cause} Without patients, one woman's photos would be both trained and tested on. "
        f'For paths such as "{example}", pass one of:\n'
        "  --labels SHEET --patient-column TITLE   a sheet has a column of patient identifiers\n"
        "  --patient-pattern '{patient}/'          a folder names her; for file names, '{patient}_*'\n"
        "  --each-image-a-patient                  no two images show the same woman"
    )


def compile_pattern(pattern: str, needs_patient: bool = True) -> re.Pattern[str]:
    """A template such as `{site}/{patient}_*`, or a regular expression whose group is the patient."""
    expression = pattern
    if template := re.search(r"\{[^\W\d]\w*\}", pattern):
        pieces = re.split(r"(\{\w+\}|\*\*/|\*)", pattern.replace("\\", "/"))
        expression = "^" + "".join(
            f"(?P<{column_name(piece)}>[^/]+?)" if piece.startswith("{") else PIECES.get(piece, re.escape(piece))
            for piece in pieces
        )
        expression += "" if pattern.endswith(("/", "\\")) else r"(?=/|$|\.\w+$)"
    try:
        compiled = re.compile(expression, re.IGNORECASE if template else 0)
    except re.error as error:
        raise UserError(f"--patient-pattern {pattern} is not valid: {error.msg}.") from None
    marks_enough = "patient" in compiled.groupindex or not needs_patient
    if not (marks_enough if compiled.groupindex else compiled.groups == 1):
        raise UserError(
            f"--patient-pattern {pattern} does not mark the patient. Write a template such as "
            "'{patient}/' or '{patient}_*', or a regular expression with one group, such as 'P(\\d+)'."
        )
    return compiled


def assign_stated(listing: Listing, options: Options) -> None:
    """Give the photos the patients that a pattern or --each-image-a-patient states."""
    if options.each_image_a_patient:
        for photo in listing.photos:
            photo.patient = photo.path
    if not options.patient_pattern or not listing.photos:
        return
    pattern = compile_pattern(options.patient_pattern, options.needs_patients)
    matched = []
    for photo in listing.photos:
        if _apply(pattern, photo):
            matched.append(photo)
        else:
            listing.leave_out(photo, "the path does not match --patient-pattern")
    if not matched:
        raise UserError(
            f'The pattern {options.patient_pattern} fits no path, such as "{listing.photos[0].path}". '
            f"A template starts at {listing.root}; begin it with **/ to skip folders. "
            f"To drop it, pass --patient-pattern {NONE}."
        )
    listing.photos = matched


def _apply(pattern: re.Pattern[str], photo: Photo) -> bool:
    if not (found := pattern.search(photo.path)):
        return False
    groups = {name: tidy(text or "") for name, text in (found.groupdict() or {"patient": found[1]}).items()}
    if groups.get("patient") == "":
        return False
    for name, text in groups.items():
        if name == "view" and text:
            photo.view = view_of(text) or "other"
        elif name in ("patient", "visit", "site"):
            setattr(photo, name, text or None)
        elif text:
            photo.labels[column_name(name)] = text
    return True


def unpadded(identifier: str) -> str:
    """An identifier as a spreadsheet leaves it: 007 becomes 7."""
    return identifier.lstrip("0") or "0" if identifier.isdigit() else identifier


def skeleton(identifier: str) -> str:
    """What identifiers that nearly match have in common."""
    return " ".join(map(unpadded, re.findall(r"\d+|[^\W\d_]+", name_key(identifier))))


def settle_identifiers(listing: Listing, shared_ids: bool) -> None:
    """Spell each patient, visit and site one way, and say which identifiers coincide or nearly match."""
    for role in ("patient", "visit", "site"):
        usual = usual_spellings(Counter(filter(None, (getattr(p, role) for p in listing.photos))), name_key)
        for photo in listing.photos:
            setattr(photo, role, usual.get(getattr(photo, role)))
    sites: dict[str, set[str | None]] = {}
    for photo in listing.photos:
        if photo.patient:
            sites.setdefault(photo.patient, set()).add(photo.site)
    if twice := [patient for patient, found in sites.items() if len(found) > 1]:
        meaning = "one patient" if shared_ids else "another patient at each; pass --shared-ids if it is one woman"
        listing.notes.append(
            f"Identifiers at more than one site: {len(twice):,} ({few(twice)}). Each counts as {meaning}."
        )
    alike: dict[str, list[str]] = {}
    for patient in sites:
        if "/" not in patient:
            alike.setdefault(skeleton(patient), []).append(patient)
    listing.near_matches += [f"{quoted(names)} count as different patients" for names in alike.values() if names[1:]]
