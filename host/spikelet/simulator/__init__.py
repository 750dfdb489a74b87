"""The device runtime on the desktop."""
