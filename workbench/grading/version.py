"""The version of the grading rules, which each run records."""

GRADING_VERSION = "2"
"""Increment this with any change that can alter a reply's prediction or score, and list the change in the changelog."""

FIRST_GRADING_VERSION = "1"
"""The version assumed for a run that recorded none."""
