"""The HTTP routes and the server."""
