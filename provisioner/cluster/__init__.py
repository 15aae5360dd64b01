"""Steps that several verbs share, such as draining a node or powering it on."""
