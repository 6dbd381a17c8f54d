"""An experiment: a session with its data, its arms and its validation."""
