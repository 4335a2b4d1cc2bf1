"""Migrations, and how database faults are told."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas.errors import OutageError, XbertdError
from streaming.store.database import Database
from streaming.store.migrate import MIGRATIONS, migrate
from xbertd.local.daemon import free_ports


@pytest.fixture
def next_release(tmp_path):
    return shutil.copytree(MIGRATIONS, tmp_path / "migrations")


def test_concurrent_migrations_take_turns(site, next_release):
    (next_release / "9000_slow.sql").write_text("SELECT pg_sleep(0.5); CREATE TABLE extra (x int)")

    def replica(_):
        with Database(site.settings) as database:
            return migrate(database, next_release)

    with ThreadPoolExecutor(4) as pool:
        applied = [name for names in pool.map(replica, range(4)) for name in names]
    assert applied == sorted(path.stem for path in next_release.iterdir())
    assert "A newer xbertd" in site.run("migrate", status=1).stderr


def test_a_failed_migration_changes_nothing(site, next_release):
    assert "Run `xbertd migrate`" in site.run("status", status=1).stderr
    assert "Applied 0001_verdicts" in site.run("migrate").stdout
    (next_release / "9000_broken.sql").write_text("DROP TABLE verdicts CASCADE; SELECT no_such_function()")
    with Database(site.settings) as database, pytest.raises(XbertdError, match="no_such_function"):
        migrate(database, next_release)
    assert site.stored() == 0
    assert "up to date" in site.run("migrate").stdout


def test_a_standby_is_an_outage_and_a_data_error_quotes_no_row(site):
    with Database(site.settings) as database:
        with pytest.raises(OutageError, match="read-only"), database.transaction() as cursor:
            cursor.execute("SET TRANSACTION READ ONLY; CREATE TABLE extra (x int)")
        with pytest.raises(XbertdError) as caught, database.transaction() as cursor:
            cursor.execute("SELECT 'a private remark'::int")
    assert str(caught.value) == "Postgres refused: InvalidTextRepresentation"


def test_a_wrong_password_stops_the_worker_at_once(site):
    url = site.variables["XBERTD_DATABASE_URL"].replace("xbertd:", "xbertd:a-wrong-guess")
    # As with `localhost` on a host whose Postgres has no IPv6: the first address is not the one that answers.
    url = url.replace("@", f"@127.0.0.1:{free_ports(1)[0]},")
    worker = site.worker(database_url=url, startup_timeout=600, ready=False)
    assert worker.process.wait(60) == 1
    assert "XBERTD_DATABASE_URL" in worker.events("worker_failed")[0]["error"]
    assert "a-wrong-guess" not in worker.log()
