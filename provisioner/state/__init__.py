"""A cluster's folder on this machine: its state, its keys and credentials, and copies of the user's files."""
