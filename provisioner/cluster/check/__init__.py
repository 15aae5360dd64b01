"""The checks of `provisioner check`. `sequence.py` lists them, and `trial.py` has what they work with."""
