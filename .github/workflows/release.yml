name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch: # a rehearsal, which publishes nothing

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - run: PATH=$RUNNER_TEMP/bin:$PATH .ci/wheels
      - name: Check that the tag names the version
        if: github.ref_type == 'tag'
        run: ls "dist/gpuleak-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  demo:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        python: ["3.10", "3.14"]
    runs-on: ${{ matrix.runner }}
    container: python:${{ matrix.python }}-slim # has no compiler
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
      - run: pip install uv
      - name: Run the demo from the wheel
        run: |
          uvx --from ./*_"$(uname -m)".whl gpuleak demo >report.txt
          grep '^LEAK  640 MiB stranded' report.txt

  publish:
    if: github.event_name == 'push'
    needs: demo
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # PyPI trusts this workflow, so no token is stored
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
