"""Commits under every interleaving and crash that can be staged without Ray."""

import itertools
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import colpo_core
from colpo_core.files import Location
from colpo_core.store import sql
from colpo_core.store.features import feature_ledger, keys_of, read_keys, read_matrix
from colpo_core.store.ledger import MOST_MANIFESTS
from colpo_core.store.rewriting import compact_shards, drop_images
from colpo_core.store.workspace import open_workspace
from tests.store import generated
from tests.store.generated import TINY, add_vectors, assert_plain_readers_agree, cbf, image_id, parts, stored
from tests.store.interrupting import Killed, before_step, die

NUMBERS = st.lists(st.integers(0, 40), min_size=1, max_size=5, unique=True)


class Jobs(RuleBasedStateMachine):
    """Writers, compaction, deletion and sweeping, each cut off or overtaken by another at any step."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.mkdtemp()
        self.workspace = open_workspace(self.folder)
        self.ledger = feature_ledger(self.workspace, TINY.id)
        self.writer = generated.writer(self.workspace)
        self.expected = set()

    def teardown(self):
        self.ledger.sweep()
        assert {path.relative_to(self.folder).as_posix() for path in Path(self.folder).glob("tables/**/*.*")} == {
            file.path for file in self.ledger.snapshot().files()
        }
        shutil.rmtree(self.folder)

    def present(self):
        ids = read_keys(self.ledger, self.ledger.snapshot().shards)["image_id"].to_pylist()
        assert len(ids) == len(set(ids))
        return {n for n in range(41) if image_id(n) in ids}

    def upkeep(self, job):
        {"compact": lambda: compact_shards(self.ledger), "fence": self.ledger.fence, "sweep": self.ledger.sweep}[job]()

    @rule(numbers=NUMBERS, others=NUMBERS, job=st.sampled_from(["compact", "fence", "sweep"]), step=st.integers(0, 4))
    def write_while_others_work(self, numbers, others, job, step):
        def meanwhile():
            add_vectors(self.workspace, others)
            self.upkeep(job)
            self.expected |= set(others)

        with before_step(step, meanwhile):
            self.writer.commit(parts(numbers), uuid4().hex)
        self.expected |= set(numbers)

    @rule(numbers=NUMBERS, step=st.integers(0, 3))
    def write_and_be_killed(self, numbers, step):
        with before_step(step, die), suppress(Killed):
            generated.writer(self.workspace).commit(parts(numbers), uuid4().hex)

    @rule(numbers=NUMBERS, job=st.sampled_from(["compact", "fence", "sweep"]), step=st.integers(0, 3))
    def compact_while_others_work(self, numbers, job, step):
        def meanwhile():
            add_vectors(self.workspace, numbers)
            self.upkeep(job)
            self.expected |= set(numbers)

        with before_step(step, meanwhile):
            compact_shards(self.ledger)

    @rule(step=st.integers(0, 8))
    def compact_and_be_killed(self, step):
        with before_step(step, die), suppress(Killed):
            compact_shards(self.ledger)

    @rule(numbers=NUMBERS, step=st.integers(0, 12))
    def drop(self, numbers, step):
        with before_step(step, die), suppress(Killed):
            drop_images(self.ledger, set(map(image_id, numbers)))
        assert self.present() in (self.expected, self.expected - set(numbers))
        drop_images(self.ledger, set(map(image_id, numbers)))
        self.expected -= set(numbers)
        self.writer = generated.writer(self.workspace)

    @invariant()
    def nothing_is_missing_doubled_or_partial(self):
        assert self.present() == self.expected
        if numbers := sorted(self.expected):
            matrix, _ = read_matrix(self.ledger, keys_of([image_id(n) for n in numbers]), "cbf")
            np.testing.assert_array_equal(matrix, cbf(numbers))


TestJobs = Jobs.TestCase
TestJobs.settings = settings(max_examples=10, stateful_step_count=10, phases=[Phase.generate])


def test_processes_write_the_same_vectors_while_another_compacts_and_queries(tmp_path):
    script = (
        "import sys, random; from tests.store.generated import *; n = list(range(120)); "
        "random.Random(sys.argv[2]).shuffle(n); add_vectors(open_workspace(sys.argv[1]), n, each=2)"
    )
    root = Path(__file__).parents[2]
    jobs = [subprocess.Popen([sys.executable, "-c", script, tmp_path, seed], cwd=root) for seed in "12"]
    workspace, seen = open_workspace(tmp_path), set()
    with ThreadPoolExecutor(1) as thread:
        while any(job.poll() is None for job in jobs):
            compacting = thread.submit(colpo_core.compact, workspace=workspace)
            assert seen <= (seen := set(stored(workspace)))
            compacting.result()
            with suppress(subprocess.TimeoutExpired):
                jobs[0].wait(0.1)
    assert [job.returncode for job in jobs] == [0, 0]
    assert stored(workspace) == list(range(120))
    assert_plain_readers_agree(tmp_path)


def test_a_query_starts_again_when_compaction_deletes_its_files(tmp_path):
    workspace, execute, calls = generated.filled(tmp_path), sql._execute, itertools.count()

    def overtaken(*arguments):
        if not next(calls):
            colpo_core.compact(workspace=workspace)
        return execute(*arguments)

    with patch.object(sql, "_execute", overtaken):
        assert stored(workspace) == list(range(12))
    assert next(calls) == 2


def test_a_commit_that_is_taken_but_reported_as_a_conflict_stands_once(tmp_path):
    workspace, create = generated.filled(tmp_path), Location.create
    with patch.object(Location, "create", lambda *arguments: create(*arguments) and False):
        add_vectors(workspace, [12, 13])
    assert stored(workspace) == list(range(14))


def test_a_finished_job_leaves_readers_one_manifest(tmp_path):
    workspace = open_workspace(tmp_path)
    add_vectors(workspace, range(MOST_MANIFESTS + 1), each=1)
    ledger = feature_ledger(workspace, TINY.id)
    ledger.sweep()
    assert len(ledger.manifests.current(ledger.manifests.newest())) == 1
    assert stored(workspace) == list(range(MOST_MANIFESTS + 1))


@pytest.mark.parametrize("links", [True, False])
def test_one_of_many_creates_a_file(tmp_path, monkeypatch, links):
    if not links:
        monkeypatch.setattr(Path, "hardlink_to", lambda *_: (_ for _ in ()).throw(PermissionError()))
    file = Location.of(tmp_path) / "a/b"
    with ThreadPoolExecutor(8) as threads:
        won = list(threads.map(lambda n: file.create(b"%d" % n), range(8)))
    assert sum(won) == 1
    assert file.read() == b"%d" % won.index(True)
    assert not list(tmp_path.glob("a/*.tmp"))


def test_plain_readers_see_each_row_once_after_a_second_ingest(tmp_path):
    workspace = generated.filled(tmp_path)
    generated.add_dataset(workspace, "clinic", generated.rows_of(range(14)))
    assert_plain_readers_agree(tmp_path)
    assert_plain_readers_agree(tmp_path, "images", ("dataset", "path"))
    assert_plain_readers_agree(tmp_path, "predictions", ("run_id", "path"))
