---
argument_specs:
  main:
    short_description: Install all that is the same on every node
    description: This runs the `install` tasks of the other roles, and takes their variables.
