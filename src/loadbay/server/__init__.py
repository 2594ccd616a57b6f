"""The HTTP face of `serve`."""
