"""The functions that the entries of `config.metrics.METRIC_SPECS` name."""
