# The checks of `make lint`, run before each commit. Turn them on with `.venv/bin/pre-commit install`.
# Every hook uses a tool that `make lint` uses, so it gives the same verdict as CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(provisioner/.*\.py|pyproject\.toml)$
        pass_filenames: false
      - id: lint-imports
        name: lint-imports
        entry: .venv/bin/lint-imports
        language: system
        files: ^(provisioner/.*\.py|pyproject\.toml)$
        pass_filenames: false
      - id: ansible-lint
        name: ansible-lint
        # ansible-lint looks for Ansible's programs on PATH.
        entry: sh -c 'PATH="$PWD/.venv/bin:$PATH" exec ansible-lint --offline playbooks'
        language: system
        files: ^playbooks/
        pass_filenames: false
      - id: shellcheck
        name: shellcheck
        entry: shellcheck
        language: system
        types: [shell]
        exclude: /golden/
      - id: actionlint
        name: actionlint
        entry: make --silent lint-workflows
        language: system
        files: ^\.github/workflows/
        pass_filenames: false
