"""Scoring and generation: the backends, and the schedulers that share prefixes between requests."""
