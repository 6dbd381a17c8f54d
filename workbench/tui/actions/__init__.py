"""Commands that change the app state, and the dialogs that they open."""
