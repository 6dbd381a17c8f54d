"""The state of the app and its access to the store. No module here imports a widget."""
