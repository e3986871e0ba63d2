"""The `weightbook` command."""

import sys
from pathlib import Path

import click

from weightbook.common.errors import WeightbookError


@click.group()
@click.version_option(package_name="weightbook")
def weightbook() -> None:
    """Re-run published studies of network weights."""


@weightbook.command()
@click.argument("names", nargs=-1)
@click.option("--profile", metavar="quick|full|paper", help="How much to run.  [default: quick]")
@click.option("--data", metavar="auto|published|bundled", help="The subject.  [default: auto]")
@click.option("--device", metavar="auto|cpu|cuda", help="The processor.  [default: auto]")
@click.option("--out", metavar="DIR", help="The output folder.  [default: outputs/runs]")
@click.option("--cluster", metavar="ADDRESS", help="Send the jobs to this dask scheduler.")
@click.option("-p", "pairs", nargs=2, multiple=True, metavar="NAME VALUE", help="Set a notebook's parameter.")
@click.option("--check", type=Path, metavar="DIR", help="Fail if a verdict reverses the run in DIR.")
@click.option("--repository", default="", metavar="URL", help="Link each page to Colab, installing from URL.")
def run(
    names: tuple[str, ...],
    pairs: tuple[tuple[str, str], ...],
    check: Path | None,
    repository: str,
    **options: str,
) -> None:
    """Execute NAMES: prefixes of the notebooks' names (such as 02), or .ipynb files. By default, all."""
    from weightbook.cli import catalogue, runner

    parameters: dict[str, str] = {}
    for name, value in [*pairs, *((k.upper(), v) for k, v in options.items() if v is not None)]:
        if parameters.setdefault(name, value) != value:
            raise WeightbookError(f"{name} is given twice, as {parameters[name]!r} and as {value!r}.")
    if faults := runner.run(catalogue.find(names), parameters, check, repository):
        raise WeightbookError("\n".join(faults))


@weightbook.command()
@click.argument("sets", nargs=-1)
def fetch(sets: tuple[str, ...]) -> None:
    """Download published data (SETS such as nca; by default, all but gpt2) and check its hashes."""
    from weightbook.workbook import data

    homes = [data.folder() if data.folder() in file.parents else file.parent for file in data.fetch(sets)]
    for home in dict.fromkeys(homes):
        click.echo(f"{homes.count(home)} files are in {home}")


@weightbook.command("export")
@click.argument("name")
@click.option("--out", type=Path, required=True, metavar="FILE", help="The notebook to write.")
def export_notebook(name: str, out: Path) -> None:
    """Write one notebook that runs where Weightbook is not installed."""
    from weightbook.cli import catalogue, export
    from weightbook.common import files

    notebook, *others = catalogue.find([name])
    if others:
        raise WeightbookError(
            f"{name!r} could mean {notebook.stem} or {others[0].stem}. Export one at a time."
        )
    export.refuse_to_replace(out)
    click.echo(f"Wrote {files.write(out, export.export(notebook))}")


def main() -> None:
    try:
        weightbook()
    except WeightbookError as error:
        sys.exit(f"Error: {error}")
