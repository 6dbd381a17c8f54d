"""Extraction of the answer from generated text."""
