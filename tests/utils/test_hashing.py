"""Content digests."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from workbench.utils.hashing import compute_digest


@dataclass
class Point:
    index: int


def test_digest_is_stable():
    assert compute_digest({"a": [1, 2.5, None, "é"]}) == "2a30e3d7f3e10ee10eff119de2002e73"


@pytest.mark.parametrize("value", [Point(1), Path("data.csv"), {1}])
def test_non_json_value_raises_type_error(value):
    with pytest.raises(TypeError):
        compute_digest([value])
