"""Postgres: the only package that imports psycopg2."""
