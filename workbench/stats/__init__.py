"""Scores, intervals and significance tests from paired predictions."""
