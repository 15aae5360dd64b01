"""Both ends of a network fault: the rules that the host writes, and the program that a node runs."""
