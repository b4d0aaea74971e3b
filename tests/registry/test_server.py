"""Refusals. Running servers are in tests/cluster."""

import socket

import pytest


def test_a_port_in_use_is_named(colpo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in colpo("server", "--port", taken.getsockname()[1], "--workspace", tmp_path, fails=True)


@pytest.mark.parametrize("database", ["postgres://me:secret@127.0.0.1:{}/x", "mysql://me:secret@127.0.0.1:{}/x"])
def test_a_bad_database_is_refused_without_showing_its_password(colpo, database):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        message = colpo("server", "--database", database.format(closed.getsockname()[1]), fails=True)
    assert "--database" in message
    assert "secret" not in message
