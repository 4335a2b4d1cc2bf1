"""`serve`: the HTTP API and the console."""

import os
from typing import Annotated

import typer

from schemas.settings import DatabaseSettings, KafkaSettings, ServeSettings, variable
from xbertd.options import with_flags


@with_flags
def serve(
    settings: ServeSettings,
    database_url: Annotated[
        str | None, typer.Option(help=f"Postgres, for the overview and the queue. {variable('database_url')}")
    ] = None,
    kafka_brokers: Annotated[
        str | None, typer.Option(help=f"Kafka, for lag and decisions. {variable('kafka_brokers')}")
    ] = None,
) -> None:
    """Serve the HTTP API and the review console. Scoring needs neither Postgres nor Kafka."""
    from xbertd.web.server import run_server

    database_url = database_url or os.environ.get(variable("database_url"))
    kafka_brokers = kafka_brokers or os.environ.get(variable("kafka_brokers"))
    run_server(
        settings,
        DatabaseSettings.load(database_url=database_url) if database_url else None,
        KafkaSettings.load(kafka_brokers=kafka_brokers) if kafka_brokers else None,
    )
