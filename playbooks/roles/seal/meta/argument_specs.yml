---
argument_specs:
  main:
    short_description: Remove all that is the builder's own, so that each node starts as a new machine
    options:
      seal_user: {description: The user that Ansible logs in as., type: str, required: true}
      seal_leftovers: {description: Shell patterns of the files to delete., type: list, elements: str}
