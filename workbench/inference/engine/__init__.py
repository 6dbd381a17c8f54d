"""The scheduler and the prefix cache that all local backends share."""
