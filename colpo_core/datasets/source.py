"""From a folder or a sheet to photos with patients and labels."""

from collections import Counter, defaultdict

from colpo_core.datasets.annocerv import read_annocerv
from colpo_core.datasets.cells import OTHER_SHEET_SUFFIXES, SHEET_SUFFIXES
from colpo_core.datasets.dicom_headers import assign_from_headers, match_by_headers
from colpo_core.datasets.folders import read_class_folders
from colpo_core.datasets.iarc import read_iarc
from colpo_core.datasets.join_images import find_photos
from colpo_core.datasets.join_patients import match_patients
from colpo_core.datasets.outline_files import attach_outlines
from colpo_core.datasets.patients import assign_stated, no_patients, settle_identifiers
from colpo_core.datasets.records import Records, read_records
from colpo_core.datasets.rows import NONE, LeftOut, Listing, Options, Photo, Record
from colpo_core.datasets.sheets import NoHeader
from colpo_core.datasets.tree import BROKEN_LINK, Tree, is_image, list_folder
from colpo_core.datasets.words import name_key, quoted, usual_spellings
from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.imaging.formats import FORMAT_NAMES, PLACEHOLDER

UNSUPPORTED = f"the file type is not supported: convert it to {FORMAT_NAMES}"


def read_source(source: Location, options: Options, workspace: Location | None = None) -> Listing:
    """List the photos of a folder, or of a sheet with a path column. No image is decoded."""
    if source.is_folder():
        tree = Tree(source, list_folder(source), workspace)
        listing = _read_folder(tree, options)
    elif source.is_file() and not is_image(source.name):
        tree, listing = _read_sheet(source, options, workspace)
    else:
        cause = "is one image" if source.is_file() else "does not exist"
        raise UserError(f"{source} {cause}. Give a folder of images, or a sheet with a path column.")
    absent = dict.fromkeys(tree.placeholders, PLACEHOLDER)
    absent |= dict.fromkeys(tree.broken_links() if source.is_folder() else (), BROKEN_LINK)
    for path, reason in absent.items():
        if source.is_folder() or path in listing.left_out:
            listing.left_out[path] = listing.left_out.get(path, LeftOut(""))._replace(reason=reason)
    if options.needs_patients and not listing.masks_are_outlines:
        attach_outlines(listing, tree, options)
    listing.photos.sort(key=lambda photo: photo.path)
    settle_identifiers(listing, bool(options.shared_ids))
    _settle_labels(listing.photos)
    return listing


def _read_sheet(file: Location, options: Options, workspace: Location | None) -> tuple[Tree, Listing]:
    records = read_records(file, options)
    if "path" not in records.roles:
        raise UserError(
            f"{file.name} has no path column among {quoted(filter(None, records.sheet.columns), 30)}. "
            f"Name it with --path-column TITLE, or run `colpo ingest FOLDER --labels {file}`."
        )
    tree = Tree.around(file, (record.facts.get("path", "") for record in records.rows), workspace)
    listing = Listing(tree.root, "sheet", [Photo(image) for image in tree.images()])
    _join(listing, tree, records, options, whole_folder=False)
    return tree, listing


def _read_folder(tree: Tree, options: Options) -> Listing:
    if not tree.files:
        return Listing(tree.root, "folder")
    published = read_iarc(tree) or read_annocerv(tree)
    listing = published or Listing(tree.root, "folder", [Photo(image) for image in tree.images()])
    if published and options.each_image_a_patient:
        raise UserError(f"{tree.root} has a folder per patient. Pass --no-each-image-a-patient.")
    listing.left_out |= dict.fromkeys(tree.unsupported(), LeftOut(UNSUPPORTED))
    if options.labels and options.labels != NONE:
        file = Location.of(options.labels)
        records = None if file in listing.published_sheets else read_records(file, options)
    elif published or options.labels:
        records = None
    else:
        records = _obvious_sheet(listing, tree, options, SHEET_SUFFIXES)
        records = records or _obvious_sheet(listing, tree, options, OTHER_SHEET_SUFFIXES)
    if records:
        listing.layout = listing.layout if published else "sheet"
        _join(listing, tree, records, options, whole_folder=True)
        return listing
    assign_stated(listing, options)
    if not options.needs_patients:
        return listing
    if not published:
        stated = bool(options.patient_pattern) or assign_from_headers(listing, tree, options.each_image_a_patient)
        listing.layout = "dicom" if stated and not options.patient_pattern else listing.layout
        stated = stated or options.each_image_a_patient
        read_class_folders(listing, bool(options.shared_ids), stated)
    if unknown := next((photo for photo in listing.photos if photo.patient is None), None):
        cause = " ".join([f"Nothing in {tree.root} says whose the photos are.", *listing.notes])
        raise no_patients(cause, unknown.path)
    return listing


def _obvious_sheet(listing: Listing, tree: Tree, options: Options, suffixes: tuple[str, ...]) -> Records | None:
    """The one sheet directly in the folder that lists images."""
    found = []
    for name in (file.path for file in tree.files if "/" not in file.path):
        if not name.lower().endswith(suffixes):
            continue
        try:
            records = read_records(tree.root / name, options)
        except NoHeader as error:
            listing.notes.append(f"A sheet was not used. {error}")
            continue
        except UserError as error:
            raise UserError(f"{error}\nTo use another sheet or none, pass --labels SHEET or --labels {NONE}.") from None
        if "path" in records.roles:
            found.append(records)
        else:
            listing.notes.append(f"{name} was not used. To join it to the photos, pass --labels {tree.root / name}.")
    if found[1:]:
        names = quoted(records.sheet.file.name for records in found)
        raise UserError(f"{tree.root} has several sheets that list images: {names}. Choose with --labels SHEET.")
    return found[0] if found else None


def _join(listing: Listing, tree: Tree, records: Records, options: Options, whole_folder: bool) -> None:
    sheet, has_patients = records.sheet, "patient" in records.roles
    listing.sheet, listing.personal_columns = sheet.file, records.personal_columns
    listing.notes += records.notes
    if has_patients and options.each_image_a_patient:
        raise UserError(
            f'{sheet.file.name} names patients in "{records.roles["patient"]}". '
            f"Pass --no-each-image-a-patient to use them, or --patient-column {NONE} not to."
        )
    if has_patients:
        _check_identifiers(records, bool(options.shared_ids))
    if not records.rows:
        sheet.check()
    if "path" in records.roles:
        rows = find_photos(listing, tree, records, whole_folder)
        assign_stated(listing, options)
        if not (has_patients or options.patient_pattern) and options.needs_patients:
            assign_from_headers(listing, tree, options.each_image_a_patient)
    elif has_patients:
        assign_stated(listing, options)
        if not any(photo.patient for photo in listing.photos):
            match_by_headers(listing, tree, records.rows)
        rows = match_patients(listing, records, bool(options.shared_ids))
    else:
        raise UserError(f"{sheet.file.name} needs a path or a patient column. Pass --path-column or --patient-column.")
    sheet.check()
    for photo in listing.photos:
        if record := rows.get(photo.path):
            # In a join by name the path's spelling stands, for it is the sheet that loses zeros.
            for role, fact in record.facts.items():
                if role != "path" and ("path" in records.roles or not getattr(photo, role)):
                    setattr(photo, role, fact or None)
            photo.labels |= record.labels
        if photo.patient is None and options.needs_patients:
            titles = quoted(filter(None, sheet.columns), 30)
            raise no_patients(f"{sheet.file.name} has no patient column among {titles}.", photo.path)
    # The user's own columns replace the layout's, and with them what it declares of them.
    listing.targets = {
        name: {key: value for key, value in target.items() if not (key == "grade" and value in sheet.columns)}
        for name, target in listing.targets.items()
        if name not in sheet.columns
    }


def _check_identifiers(records: Records, shared_ids: bool) -> None:
    def patient(record: Record) -> str:
        return name_key(record.facts.get("patient", ""))

    with_site = {patient(record) for record in records.rows if "site" in record.facts}
    for record in records.rows:
        if not patient(record):
            records.sheet.complain(record.row, "the patient is blank or unknown. Fill it in, or remove the row.")
        elif "site" not in record.facts and patient(record) in with_site and not shared_ids:
            problem = f'patient "{record.facts["patient"]}" has a site in other rows and none here. Fill it in.'
            records.sheet.complain(record.row, problem)


def _settle_labels(photos: list[Photo]) -> None:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for photo in photos:
        for target, value in photo.labels.items():
            counts[target][value] += 1
    usual = {target: usual_spellings(values) for target, values in counts.items()}
    for photo in photos:
        photo.labels = {target: usual[target][value] for target, value in photo.labels.items()}
