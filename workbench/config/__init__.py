"""The settings schema, the registries of methods, metrics and task kinds, and the expansion into arms."""
