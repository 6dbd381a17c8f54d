"""The stopping rule of `--until-decided`."""

from workbench.stats.summary import Summary
from workbench.stats.sweeps.depth_map import build_depth_maps


def is_decided(summary: Summary) -> bool:
    """Whether one arm is significantly better than its baseline, or all arms are significantly worse.

    A comparison across seeds is tested only when the run has finished, so it never stops early.
    """
    if "seed" in summary.baseline.axis_values and summary.axis != "seed":
        return False
    tested_maps = [depth_map for depth_map in build_depth_maps(summary) if depth_map.p_adjusted is not None]
    if tested_maps:
        test_results = [(depth_map.is_significant, depth_map.is_better) for depth_map in tested_maps]
    else:
        tested_results = [result for result in summary.arm_results if result.p is not None]
        test_results = [(result.is_significant, result.comparison.is_better) for result in tested_results]
    if any(is_significant and is_better for is_significant, is_better in test_results):
        return True
    return bool(test_results) and all(is_significant for is_significant, _ in test_results)
