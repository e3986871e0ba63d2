# Publishes the site on GitHub Pages, and the notebooks that it opens in Colab on the branch `colab`.
name: site

on:
  workflow_dispatch:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: site

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: pip install --constraint constraints.txt .
      - name: Run on the bundled data, so that no page holds other people's weights
        run: weightbook run --data bundled --out site --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - run: rm -r site/cache
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site
      - uses: actions/upload-artifact@v6
        with:
          name: colab
          path: site/colab

  colab:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
      actions: read
    steps:
      - uses: actions/checkout@v6
      - name: Add a commit to the branch, or begin it
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if git fetch --depth 1 origin colab; then git switch -c colab FETCH_HEAD; else git switch --orphan colab; fi
          gh run download "$GITHUB_RUN_ID" --name colab --dir "$RUNNER_TEMP/colab"
          cp "$RUNNER_TEMP"/colab/*.ipynb . && git add -- *.ipynb
          git diff --cached --quiet && exit
          git -c user.name="$GITHUB_ACTOR" -c user.email="$GITHUB_ACTOR@users.noreply.github.com" commit -m "Notebooks of $GITHUB_SHA"
          git push origin colab

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
