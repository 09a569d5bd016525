# The tools and their versions are those of the `lint` extra in pyproject.toml.
repos:
  - repo: local
    hooks:
      - id: lint
        name: format and lint
        entry: .ci/lint
        language: script
        pass_filenames: false
        files: \.(py|c|h|cpp|def|toml)$
