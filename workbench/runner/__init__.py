"""The background process that keeps the model loaded, and the client that submits work to it."""
