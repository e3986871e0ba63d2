# Runs each notebook with papermill on the published data, and fails if a verdict reverses the reference's.
name: notebooks

on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * 1"
  push:
    branches: [main]
    paths: [lib/**, notebooks/**, data/**, constraints.txt, .python-version, .github/workflows/notebooks.yml]

permissions:
  contents: read

concurrency:
  group: notebooks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      notebooks: ${{ steps.list.outputs.notebooks }}
    steps:
      - uses: actions/checkout@v6
      - id: list
        run: echo "notebooks=$(basename -s .ipynb notebooks/*.ipynb | jq -Rnc '[inputs]')" >> "$GITHUB_OUTPUT"

  run:
    needs: list
    runs-on: ubuntu-latest
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        notebook: ${{ fromJSON(needs.list.outputs.notebooks) }}
    env:
      NOTEBOOK: ${{ matrix.notebook }}
      WEIGHTBOOK_DATA: ${{ github.workspace }}/.published
      HF_HOME: ${{ github.workspace }}/.published/huggingface
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Install
        run: pip install --constraint constraints.txt '.[gpt2]'
      - uses: actions/cache/restore@v5
        id: data
        with:
          path: .published
          key: published-${{ hashFiles('data/registry.txt') }}
      - name: Fetch what is missing, and check the hashes
        run: weightbook fetch && weightbook fetch gpt2
      - uses: actions/cache/save@v5
        if: steps.data.outputs.cache-hit != 'true'
        with:
          path: .published
          key: ${{ steps.data.outputs.cache-primary-key }}
      - name: Run, and compare the verdicts
        run: weightbook run "$NOTEBOOK" --profile full --data published --check outputs/reference
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.notebook }}
          path: |
            outputs/runs
            !outputs/runs/cache
