"""Widgets that several screens or dialogs use."""
