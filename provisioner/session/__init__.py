"""What one command works with: its connections to hosts, its reporter and its locks."""
