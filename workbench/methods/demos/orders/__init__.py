"""The implementations of `config.method_specs.ORDERS`."""
