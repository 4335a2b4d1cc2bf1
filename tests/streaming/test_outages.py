"""Postgres or Kafka goes away. The worker waits, says so, and resumes by itself."""

import json
import signal
import time
from contextlib import contextmanager

import psutil
import pytest

from tests.support.commands import eventually


@contextmanager
def postgres_stopped(stack, _jars):
    stack.postgres.stop()
    try:
        yield "database"
    finally:
        stack.postgres.start()


@contextmanager
def postgres_frozen(stack, _jars):
    server = stack.postgres.daemon.process()
    server.suspend()
    processes = [server, *server.children()]
    for process in processes:
        process.suspend()
    try:
        yield "database"
    finally:
        for process in reversed(processes):
            process.resume()


@contextmanager
def kafka_stopped(stack, jars, how=signal.SIGTERM):
    stack.kafka.daemon.stop(how)
    try:
        yield "kafka"
    finally:
        stack.kafka.start(jars)
        stack.wait_for_kafka()


def kafka_killed(stack, jars):
    return kafka_stopped(stack, jars, signal.SIGKILL)


def problems(worker):
    return json.loads(worker.get("/readyz")[1])["problems"]


@pytest.mark.parametrize("outage", [postgres_stopped, postgres_frozen, kafka_stopped, kafka_killed])
def test_an_outage_under_load(site, kafka_jars, outage):
    site.send_comments(12_000)
    worker = site.worker(database_timeout=3, batch_size=256, stall_timeout=20)
    process = psutil.Process(worker.process.pid)
    eventually(lambda: site.stored() > 1000)
    with outage(site.stack, kafka_jars) as part:
        eventually(lambda: part in problems(worker), 20)
        time.sleep(2)
        memory, busy = process.memory_info().rss, sum(process.cpu_times()[:2])
        time.sleep(9)
        assert process.memory_info().rss < memory + 5_000_000
        assert sum(process.cpu_times()[:2]) - busy < 3, "it should back off"
        assert (worker.get("/livez")[0], worker.get("/readyz")[0]) == (200, 503)
        assert worker.metric("xbertd_comments_total") < 12_000
        if part == "database":
            assert worker.metric("xbertd_consumer_lag_records") > 0
    worker.wait_until_ready()
    site.send_comments(100)
    site.assert_nothing_lost(dead_letters=0)


def test_a_restart_of_postgres_while_idle(site):
    site.worker()
    site.send_comments(10)
    site.catch_up()
    site.stack.postgres.stop()
    site.stack.postgres.start()
    site.send_comments(10)
    site.assert_nothing_lost()


@pytest.mark.parametrize("outage", [postgres_frozen, kafka_killed])
def test_sigterm_in_an_outage_still_exits_within_10_seconds(site, kafka_jars, outage):
    site.send_comments(6000)
    worker = site.worker(batch_size=256)
    eventually(site.stored)
    with outage(site.stack, kafka_jars):
        time.sleep(1)
        worker.process.terminate()
        assert worker.process.wait(10) == 0
    site.worker()
    site.assert_nothing_lost()


def test_a_worker_that_starts_before_postgres_waits_for_it(site):
    site.send_comments(10)
    with postgres_stopped(site.stack, None):
        worker = site.worker(ready=False)
        eventually(lambda: worker.events("waiting"))
        assert "database" in problems(worker)
        status = site.run("status", "--json", status=1)
        assert "XBERTD_DATABASE_URL" in status.stderr
        assert sum(row["lag"] for row in json.loads(status.stdout)["partitions"]) == 10
    worker.wait_until_ready()
    site.assert_nothing_lost()


def test_partitions_without_a_leader_for_longer_than_a_request_may_take(site):
    site.send_comments(200)
    worker = site.worker(fault="leader:lose:3", batch_size=50)
    worker.wait_until_ready()
    process = psutil.Process(worker.process.pid)
    busy = sum(process.cpu_times()[:2])
    eventually(lambda: worker.process.poll() is not None or site.committed() == 200)
    assert worker.process.poll() is None
    assert sum(process.cpu_times()[:2]) - busy < 5, "it should back off"
    site.assert_nothing_lost()
