"""Resolution of the `"package.module:attribute"` names in registry entries."""

import pkgutil
from functools import cache
from typing import Any


@cache
def resolve_attribute(qualified_name: str) -> Any:
    """A cached `pkgutil.resolve_name`, for names that are resolved once per query."""
    return pkgutil.resolve_name(qualified_name)
