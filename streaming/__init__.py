"""The running service: Kafka, Postgres, and the pipeline between them."""
