"""Looking after a workspace. Both jobs are safe while others run."""

from dataclasses import dataclass

from colpo_core.errors import UserError
from colpo_core.maintenance.delete import honour_deletions
from colpo_core.progress import progress
from colpo_core.store.catalog import descriptions
from colpo_core.store.ledger import Ledger
from colpo_core.store.mending import every_ledger, mend
from colpo_core.store.rewriting import compact_shards
from colpo_core.store.scratch import sweep_scratch, sweep_staged
from colpo_core.store.tables import FEATURES
from colpo_core.store.workspace import FOLDERS, MARKER, WorkspaceLike, open_workspace


@dataclass(frozen=True)
class Compacted:
    feature_set: str
    files_before: int
    files_after: int


@dataclass(frozen=True)
class Repaired:
    damaged: list[str]  # or missing
    swept: int  # files that killed jobs left
    ingest: list[str]  # datasets to ingest again
    extract: list[str]  # feature sets in which the next extract or train may have vectors to compute again
    runs: list[str]  # that had a damaged file
    verdicts: list[str]  # datasets that lost some reviewers' verdicts, which nothing can compute again


def compact(*, workspace: WorkspaceLike = None) -> list[Compacted]:
    """Join each feature set's small files into large ones."""
    ledgers, results = Ledger.all(open_workspace(workspace), "feature_set"), []
    with progress(len(ledgers), "Compacting", "feature set") as bar:
        for ledger in ledgers:
            before = len(ledger.snapshot().files(FEATURES))
            compact_shards(ledger)
            results.append(Compacted(ledger.value, before, len(ledger.snapshot().files(FEATURES))))
            bar.update()
    return results


def repair(*, workspace: WorkspaceLike = None) -> Repaired:
    """Check every file against its checksum, drop the damaged ones, and delete what killed jobs left behind."""
    opened = open_workspace(workspace, repairing=True)
    marker, damaged = opened.root / MARKER, []
    sound = marker.is_file() and opened.stated_format() is not None
    if not Ledger.all(opened):
        # Without commits every table would look like a killed job's leavings.
        if not sound or (opened.root / "tables").names():
            raise UserError(
                f"{opened.root} has no commits/ folder of colpo's, so nothing was changed. Check --workspace. "
                "If it is a copy, copy the whole folder; if no ingest ever finished in it, ingest again."
            )
    elif not sound:
        marker.delete()
        opened.create()
        damaged.append(marker)

    opened.create()
    ledgers, hit, swept = every_ledger(opened), [], 0
    with progress(len(ledgers), "Checking", "ledger") as bar:
        for ledger in ledgers:
            if found := mend(ledger):
                damaged += found
                hit.append(ledger)
            swept += ledger.sweep()
            bar.update()
    swept += sweep_scratch(opened) + sum(sweep_staged(opened.root / name) for name in FOLDERS)
    honour_deletions(opened)
    known = descriptions(opened)
    vanished = [one.value for one in hit if one.key == "dataset" and one.value not in known]
    return Repaired(
        damaged=[file.uri for file in damaged],
        swept=swept,
        ingest=sorted(vanished + [name for name, description in known.items() if description.lost]),
        extract=[one.value for one in hit if one.key == "feature_set"],
        runs=[one.value for one in hit if one.key == "run_id"],
        verdicts=[one.value for one in hit if one.key == "reviewed"],
    )
