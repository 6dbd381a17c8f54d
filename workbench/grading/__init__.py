"""Parsing and scoring of model replies."""
