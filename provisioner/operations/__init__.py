"""One module for each verb, or family of verbs. None imports another."""
