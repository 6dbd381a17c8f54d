"""The tables, charts and messages that the app, the commands and the exports share."""
