"""Prompt construction: from settings, demos and a query to blocks, messages and token ids."""
