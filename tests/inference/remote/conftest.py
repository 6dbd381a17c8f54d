import pytest

from workbench.inference.remote import config, replica_pool


@pytest.fixture
def isolated_servers(monkeypatch):
    """Discards the servers that a test defines, and shortens the backoff."""
    monkeypatch.setenv(config.SERVERS_VARIABLE, "{}")
    monkeypatch.setattr(replica_pool, "INITIAL_BACKOFF_SECONDS", 0.002)
