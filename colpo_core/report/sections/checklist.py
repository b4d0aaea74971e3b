"""What TRIPOD+AI and STARD-AI ask of a paper, in our own words, and how much of it the report gives."""

from colpo_core.report.document import Cell, Section, Table
from colpo_core.report.findings import Findings

AUTHORS = ""


def checklist(findings: Findings) -> Section:
    study, two = findings.study, findings.target.positive is not None
    trained = not findings.external

    def given(condition: object, where: str, else_do: str, rest: str = "") -> tuple[str, str]:
        return (where, rest) if condition else (AUTHORS, f"{else_do} {rest}".strip())

    items = {
        "Aim and intended use": (AUTHORS, "Say who would use the model, on whom, and in place of or beside what."),
        "Design and setting": (AUTHORS, "Give the dates, the clinics, and whether women came in a row or were picked."),
        "Eligibility": ("Participants", "Add who was excluded before the data reached colpo."),
        "Photos and devices": ("Methods", "Name the cameras, who used them, and the time after acetic acid."),
        "Reference standard": (
            AUTHORS,
            "Say how the label was made, by whom, how long after the photos, and how blind.",
        ),
        "Unverified negatives": given(
            study.unverified is not None, "Referrals and missed cases", "Say who had no biopsy, and pass --unverified."
        ),
        "Sample size": ("Participants", "Say why this number is enough."),
        "Flow of participants": ("Participants", ""),
        "Characteristics and missing values": given(
            study.characteristics, "Participants", "Add age, HPV, HIV and the like to the sheet."
        ),
        "The model and its inputs": given(trained, "Methods", "Describe the model and its training data."),
        "Separation of training and test patients": given(
            trained, "Methods", "Show that these patients took no part in training or tuning."
        ),
        "Threshold": given(trained, "Methods", "Say how it was set.", "Say whether it was fixed beforehand."),
        "Discrimination, with intervals": ("Performance", ""),
        "Answers against the reference": ("Performance", ""),
        "Calibration": ("Calibration", ""),
        "Clinical usefulness": given(
            two,
            "Referrals and missed cases",
            "Join the classes into two.",
            "Give the prevalence where it will be used.",
        ),
        "Photos with no answer": ("Participants", "Say what would happen to these women."),
        "Severity of the cases": given(
            findings.grades, "Referrals and missed cases", "Name the column of grades with --grade."
        ),
        "Fairness across groups": given(
            study.subgroups, "Subgroups", "Pass --subgroup.", "Say which groups were planned beforehand."
        ),
        "Comparison with current practice": given(
            study.readers, "Readers", "Pass --reader.", "Give the readers' training, and what they could see."
        ),
        "Other clinics": given(
            findings.evaluated or not findings.random_folds,
            "Performance",
            "Run colpo evaluate on another clinic's patients.",
            "Say how they differ from the training patients.",
        ),
        "Errors and harms": (AUTHORS, "Look into the wrong answers, and report any harm from the tests."),
        "Limitations": ("The cautions at the top", "Discuss bias and how far the results carry."),
        "Ethics and openness": (
            AUTHORS,
            "Give approval, consent, patients' involvement, registration, protocol, funding, conflicts of interest, "
            "and access to data, code and model.",
        ),
    }
    rows: list[list[Cell]] = [[item, where or "No", rest] for item, (where, rest) in items.items()]
    note = (
        "The topics of TRIPOD+AI and STARD-AI in colpo's own words. A journal will want the official checklist as well."
    )
    header = ["Item", "In this report", "Left to the authors"]
    return Section("Checklist", [Table(header, rows, "checklist", "What a paper needs.", note, text=(0, 1, 2))])
