"""One module per thing a user can ask for. The command line, the server and the Python API only delegate here."""
