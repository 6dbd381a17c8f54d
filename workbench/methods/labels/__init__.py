"""Label scoring and calibration."""
