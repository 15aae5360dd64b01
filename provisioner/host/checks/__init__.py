"""The checks that `doctor` makes of this machine."""
