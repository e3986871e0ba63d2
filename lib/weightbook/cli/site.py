"""The site in an output folder: its front page, the reference runs' pages, and the links between them."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from markupsafe import Markup
from nbformat import NotebookNode

from weightbook.cli import catalogue, colab, pages
from weightbook.common import files
from weightbook.common.errors import WeightbookError
from weightbook.workbook import claims, folders, results
from weightbook.workbook.results import Results

LINKS = {
    "read it": "{}.html",
    "executed notebook": "{}.ipynb",
    "stand-alone export": "{}-export.ipynb",
    "results.json": results.NAME,
}


def failures(folder: Path) -> dict[Path, str]:
    """The failed run that Weightbook left in a notebook's folder, if any, with its fault."""
    found = {}
    for path in folder.glob("failed*.ipynb"):
        with contextlib.suppress(WeightbookError):  # someone else's, or another run has just mended it
            if re.fullmatch(r"failed(-\d+)?", path.stem) and "fault" in (
                about := catalogue.read(path).metadata
            ):
                found[path] = about.fault
    return found


def _files(name: str, there: Iterable[str], prefix: str = "") -> dict[str, str]:
    """Links to a run's files: the usual ones by what they are, and then those that it saved."""
    names = {results.NAME, *(file.partition("/")[0] for file in there)}
    usual = {text: file for text, form in LINKS.items() if (file := form.format(name)) in names}
    saved = {file: file for file in sorted(names - set(usual.values()))}
    return {text: quote(prefix + file) for text, file in (usual | saved).items()}


@dataclass
class Site:
    out: Path
    coming: Collection[str] = ()  # the notebooks that this command is running
    repository: str = ""

    @cached_property
    def front(self) -> Path:
        return folders.free(self.out / "index.html", pages.is_ours)

    @cached_property
    def references(self) -> dict[str, tuple[Results, NotebookNode]]:
        found = results.read_run(home := files.shipped("outputs/reference"))
        return {name: (run, catalogue.read(home / name / f"{name}.ipynb")) for name, run in found.items()}

    @cached_property
    def shelf(self) -> str:
        """The folder of the reference runs' pages."""

        def ours(folder: Path) -> bool:
            return folder.is_dir() and all(map(pages.is_ours, folders.contents(folder)))

        return folders.free(self.out / "reference", ours).name

    def _page_of(self, name: str) -> str:
        """From the output folder: the reader's run of a notebook if there is one, and else ours."""
        ran = name in self.coming or (self.out / name / f"{name}.html").exists()
        return f"{folders.home(self.out, name).name if ran else f'{self.shelf}/{name}'}/{name}.html"

    def _around(self, name: str, up: str, page_of: Any) -> dict[str, str]:
        links, names = {"Weightbook": up + quote(self.front.name)}, list(self.references)
        if name in names:
            for at, form in (names.index(name) - 1, "← {}"), (names.index(name) + 1, "{} →"):
                for other in names[max(at, 0) : at + 1]:
                    links[form.format(pages.title(self.references[other][1], other))] = page_of(other)
            links |= colab.link(self.repository, name, up)
        return links

    def page(self, notebook: NotebookNode, name: str, run: Results | None, there: Iterable[str] = ()) -> str:
        """The page of one of the reader's runs. One that failed has no results."""

        def page_of(other: str) -> str:
            return "../" + self._page_of(other)

        around = self._around(name, "../", page_of)
        if name in self.references:
            around["Our full run"] = f"../{self.shelf}/{name}/{name}.html"
        about = f"This run: {run.profile} profile, on {run.source}." if run else "This run failed."
        return pages.render(notebook, name, about, around, _files(name, there) if run else {}, page_of)

    def write_references(self) -> None:
        for name, (run, notebook) in self.references.items():
            about = f"Our reference run: {run.profile} profile, on {run.source}."
            around = self._around(name, "../../", "../{0}/{0}.html".format)
            playable = "" if (url := self._page_of(name)).startswith(f"{self.shelf}/") else f"../../{url}"
            page = pages.render(notebook, name, about, around, playable=playable)
            files.write(self.out / self.shelf / name / f"{name}.html", page)

    def _study(self, study: dict[str, Any], runs: dict[str, Results]) -> dict[str, Any]:
        names = [name for name in self.references if name[:2] in study["notebooks"]]

        def evidence(finding: dict[str, Any]) -> Iterator[dict[str, Any]]:
            for name in names:
                (run, notebook), here = self.references[name], runs.get(name)
                now = {claim.id: claim for claim in here.claims} if here and not here.sources else {}
                for claim in (c for c in run.claims if f"{name[:2]}/{c.id}" in finding["rests_on"]):
                    url = f"{self.shelf}/{name}/{name}.html#{pages.anchor(notebook, claim)}"
                    yield {"reference": claim, "now": now.get(claim.id), "url": url}

        shown = next(self.references[name][1] for name in names if name.startswith(study["figure"]))
        pictures = sorted(
            pages.figures(shown), key=lambda pair: "headline" not in pair[0].metadata.get("tags", ())
        )
        return study | {
            "findings": [each | {"evidence": evidence(each)} for each in study["findings"]],
            "figure": pages.image(pictures[0][1], f"{study['id']}-figure"),
            "pages": {pages.title(self.references[n][1], n): f"{self.shelf}/{n}/{n}.html" for n in names},
        }

    def _notebook(self, folder: Path, run: Results | None) -> dict[str, Any]:
        place = folder.relative_to(self.out).as_posix() + "/"
        links = {"the failed run": quote(f"{place}{path.stem}.html") for path in failures(folder)}  # noqa: B035
        entry = {"name": folder.name, "title": folder.name, "run": run, "links": links, "tables": ""}
        if run:
            links |= _files(run.notebook, folders.written(folder, run), place)
            links |= colab.link(self.repository, run.notebook, "") if run.notebook in self.references else {}
            urls = {}
            with contextlib.suppress(WeightbookError, KeyError):  # a run in a kernel leaves no page
                notebook = catalogue.read(folder / f"{run.notebook}.ipynb")
                urls = {
                    claim.id: f"{links['read it']}#{pages.anchor(notebook, claim)}" for claim in run.claims
                }
                entry["title"] = pages.title(notebook, folder.name)
            entry["tables"] = Markup(claims.html(run.claims, urls))
        return entry

    @cached_property
    def _organism(self) -> Markup:
        from weightbook import nca
        from weightbook.nca import page

        pair = {"as trained": nca.load("snail-growing"), "edited": nca.load("snail-edited")}
        return Markup(page.embed(pair, autoplay=True))

    def write_front(self) -> None:
        """The findings, and every notebook that has run into this folder, now or earlier."""
        runs = results.read_run(self.out)
        faults = {folder.name: fault for folder in self.out.glob("*/") for fault in failures(folder).values()}
        page = pages.TEMPLATES.get_template("index.html").render(
            title="Weightbook: what lives in a network's weights?",
            organism=self._organism,
            studies=[self._study(study, runs) for study in results.studies()],
            faults=faults,
            notebooks=[self._notebook(self.out / name, runs.get(name)) for name in sorted({*runs, *faults})],
            earlier=[
                (
                    old,
                    _files(
                        old.notebook,
                        folders.written(folder, old),
                        f"{folder.relative_to(self.out).as_posix()}/",
                    ),
                )
                for folder, old in folders.earlier(self.out).items()
            ],
            tally=claims.tally,
        )
        files.write(self.front, page)
