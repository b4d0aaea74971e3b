import signal
import subprocess
import sys
import time

import psutil
import pytest

from colpo_core import UserError, sql
from colpo_core.store import bounded


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(range) FROM range(1e18::BIGINT)",
        "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n FROM t) SELECT count(*) FROM t",
        "SELECT range FROM range(1e18::BIGINT) WHERE range < 1e6 OR hash(range) = 0",  # after its first batches
    ],
)
def test_ctrl_c_ends_an_endless_query(query):
    command = ["env", "--default-signal=INT", sys.executable, "-m", "colpo_core", "sql", query]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and sum(process.cpu_times()[:2]) < 1.2:
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1].strip() == "Aborted!"
        finally:
            if process.poll() is None:
                process.kill()


def test_an_endless_result_is_refused():
    with pytest.raises(UserError, match=r"stopped at 10 MB.*colpo export"):
        sql("FROM range(1e18::BIGINT)", most_bytes=1e7)


@pytest.mark.parametrize("aggregate", ["list(range)", "string_agg(range::VARCHAR)"])
def test_a_query_that_would_fill_the_memory_is_stopped(aggregate, monkeypatch):
    monkeypatch.setattr(bounded, "usable_memory", lambda: 4e8)
    with pytest.raises(UserError, match="query was stopped"):
        sql(f"SELECT {aggregate} FROM range(1e8::BIGINT)")
