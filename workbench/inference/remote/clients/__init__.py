"""One `ServerClient` for each dialect."""
