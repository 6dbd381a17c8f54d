"""Extraction and tokenization of short free-text answers."""
