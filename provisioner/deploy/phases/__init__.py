"""The phases of a deploy. None imports another."""
