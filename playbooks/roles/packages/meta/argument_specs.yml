---
argument_specs:
  main:
    short_description: Install the distribution's packages in a builder
    options:
      packages_manager: {description: The distribution's package manager., type: str, choices: [apt, dnf], required: true}
      packages_names: {description: The packages., type: list, elements: str, required: true}
      packages_masked_units: {description: Units that must never start on a node., type: list, elements: str}
      packages_mirror: {description: A URL under which every repository is found as HOST/PATH., type: str}
      packages_repository_edits:
        description: Expressions for `sed -E` that prepare the repository files for a mirror.
        type: list
        elements: str
