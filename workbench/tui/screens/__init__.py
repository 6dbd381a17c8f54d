"""The main screens, and the full-screen views that they open."""
