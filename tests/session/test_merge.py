"""Three-way merge of session settings."""

import pytest

from workbench.session.merge import merge_configs


@pytest.mark.parametrize("prefer_local", [True, False])
def test_merge_takes_indices_and_digests_from_the_same_side(prefer_local):
    base_config = {"demos": {"holdout": [1], "holdout_digests": {"1": "a"}}}
    local_config = {"demos": {"holdout": [2], "holdout_digests": {"2": "a"}}}
    disk_config = {"demos": {"holdout": [1, 5], "holdout_digests": {"1": "a"}}}
    assert merge_configs(base_config, local_config, disk_config, prefer_local=prefer_local)[0] == (
        local_config if prefer_local else disk_config
    )


def test_merge_discards_local_holdout_indices_when_disk_rows_are_preferred():
    base_config = {"demos": {"holdout": 1}, "queries": {"rows": ["a", "b"]}}
    local_config = {"demos": {"holdout": [2]}, "queries": {"rows": ["new", "a", "b"]}, "seed": 1}
    disk_config = base_config | {"queries": {"rows": ["A", "b"]}}
    assert merge_configs(base_config, local_config, disk_config, prefer_local=False) == (
        disk_config | {"seed": 1},
        ["queries.rows"],
    )
    assert merge_configs(base_config, local_config, disk_config)[0] == local_config
