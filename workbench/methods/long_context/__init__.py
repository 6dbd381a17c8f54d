"""Documents as numbered pages, with reminders and in-context retrieval."""
