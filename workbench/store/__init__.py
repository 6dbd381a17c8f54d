"""SQLite: runs, predictions and cached model results. The only channel between processes."""
