"""Stored records and their JSON formats.

Each key is a string literal in an `encode_*` and a `decode_*` function, so renaming a field changes nothing on disk.
Never change a key: released stores, bundles and cache keys contain it. A new key needs a default in the decoder.
"""
