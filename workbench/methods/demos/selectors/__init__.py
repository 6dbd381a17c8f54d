"""The implementations of `config.method_specs.SELECTORS`."""
