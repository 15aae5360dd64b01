"""Who may use a running cluster: the rights of grants, and new keys for its nodes."""
