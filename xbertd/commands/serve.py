"""`serve`: the HTTP API and the console."""

from schemas.settings import DatabaseSettings, KafkaSettings, ServeSettings
from xbertd.options import with_flags


@with_flags
def serve(settings: ServeSettings, database: DatabaseSettings | None, kafka: KafkaSettings | None) -> None:
    """Serve the HTTP API and the review console. Scoring needs neither Postgres nor Kafka."""
    from xbertd.web.server import run_server

    run_server(settings, database, kafka)
