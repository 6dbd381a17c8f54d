"""Methods that answer a query. A method yields requests and never calls a model."""
