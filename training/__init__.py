"""Labelled files in, checkpoint out."""
