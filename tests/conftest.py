"""The stores that tests share. With SLATEBANDIT_REQUIRE_SERVICES set, a skip is a failure."""

import os

import clusters
import pytest


def _forbid_skipping(report):
    if report.skipped and os.environ.get("SLATEBANDIT_REQUIRE_SERVICES"):
        report.outcome = "failed"
        report.longrepr = (
            f"SLATEBANDIT_REQUIRE_SERVICES is set, so none may skip: {report.longrepr}"
        )
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skipping((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skipping((yield))


@pytest.fixture(scope="session")
def cluster():
    pytest.importorskip("psycopg", reason="psycopg is not installed")
    if not clusters.binaries():
        pytest.skip("PostgreSQL is not installed")
    with clusters.Cluster() as running:
        yield running


@pytest.fixture
def postgres(cluster):
    """The URL of an empty database."""
    return cluster.database()


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return str(tmp_path / "ledger.db")
