"""Whether a cluster works: one look for `status`, and the wait for Ready."""
