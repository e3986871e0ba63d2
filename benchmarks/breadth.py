"""Time every feature through each of its interfaces, at its usual size and at ten times that.

Each case gets an empty folder, and empty caches for numba, Triton and torch's compiler. `cold` runs from
the start of Python to the first result, so it includes imports, making the input, and compiling. `warm` is a
second call; for a notebook or a command, a second process with the compiled code but no cached jobs. Either
is cut off after 30 s, and a notebook then shows the share of its cells that had run. Memory is the peak over
all of the case's processes, with shared pages counted once. Prints a Markdown table; use a quiet machine.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import features
import psutil

from weightbook.cli import catalogue
from weightbook.common import devices
from weightbook.workbook import data

SLICE = 30  # seconds
TENFOLD = {  # a notebook's parameters for ten times its usual input, where it takes any
    "03": lambda: {"PICTURE": features.picture_file(10)},
    "04": lambda: {"WORLD": '{"side": 108, "founders": 1000}'},
    "05": lambda: {"NUMBERS": features.pairs_file(10), "MARGIN": 0.1},
    "06": lambda: {"TEXT": features.text_file(10)},
    "07": lambda: {"TEXT": features.text_file(10)},
    "11": lambda: {"EXAMPLES": features.examples_file(150_000)},
}
NOTEBOOKS_ON_A_GPU = ("01", "02", "03", "06", "07")


def watch(arguments, since=lambda began: began):
    """Run Python until it ends, or for a slice from `since`. Returns its start, its seconds and its peak."""
    caches = {name: str(Path(name).resolve()) for name in ("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR")}
    caches["TORCHINDUCTOR_CACHE_DIR"] = str(Path("inductor").resolve())
    with Path("log").open("w") as log:
        began, peak = time.time(), 0
        process = psutil.Popen([sys.executable, *arguments], env=os.environ | caches, stdout=log, stderr=log)
        while time.time() < since(began) + SLICE:
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                if process.wait(0.1):
                    sys.exit(f"{arguments} failed:\n{Path('log').read_text()}")
                return began, time.time() - began, peak
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(map(memory_of, [process, *process.children(recursive=True)])))
        for each in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.Error):
                each.kill()
        process.wait()
    return began, None, peak


def memory_of(process):
    info = process.memory_full_info()
    return getattr(info, "pss", info.uss)


def shown(seconds):
    if seconds is None:
        return f"over {SLICE} s"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1e3:.{seconds < 0.01:d}f} ms"


def in_python(name, scale, device):
    (report := Path("report")).touch()

    def calls():
        return [tuple(map(float, line.split())) for line in report.read_text().splitlines()]

    arguments = [features.__file__, name, str(scale), device, str(report)]
    began, _, peak = watch(arguments, since=lambda began: max([began, *(end for _, end in calls())]))
    cold, warm, *_ = [end - (start if n else began) for n, (start, end) in enumerate(calls())] + [None] * 2
    return shown(cold), shown(warm) if cold else "–", peak


def twice(arguments):
    times, peaks = [], []
    for _ in range(2):
        shutil.rmtree("outputs", ignore_errors=True)
        _, seconds, peak = watch(list(map(str, arguments)))
        peaks.append(peak)
        if seconds is None and Path("done.ipynb").exists():
            cells = [
                c for c in json.loads(Path("done.ipynb").read_text())["cells"] if c["cell_type"] == "code"
            ]
            done = sum(cell["metadata"]["papermill"]["status"] == "completed" for cell in cells)
            times.append(f"{done / len(cells):.0%} in {SLICE} s")
        else:
            times.append(shown(seconds))
    return *times, max(peaks)


def notebook(path, scale, device):
    if scale > 1 and path.name[:2] not in TENFOLD:
        return None
    parameters = {"DEVICE": device} | (TENFOLD[path.name[:2]]() if scale > 1 else {})
    return twice(
        ["-m", "papermill", path, "done.ipynb", *(w for p in parameters.items() for w in ("-p", *p))]
    )


def command(words, scale):
    if scale > 1 and "EXAMPLES" not in words:
        return None
    own = [features.examples_file(2000 * scale)] if "EXAMPLES" in words else []
    return twice(["-m", "weightbook", *words.split(), *own])


def cases(device):
    """(name, interface, usual size, a function of the scale). On a GPU, only those that can use it."""
    for name, (interface, make) in features.FEATURES.items():
        if device == "cpu" or name in features.ON_A_GPU:
            yield name, interface, make.__doc__, lambda scale, name=name: in_python(name, scale, device)
    for path in catalogue.find():
        if device == "cpu" or path.name.startswith(NOTEBOOKS_ON_A_GPU):
            yield path.stem, "notebook", "`quick`", lambda scale, path=path: notebook(path, scale, device)
    commands = {f"run 00 --device {device}": "`quick`"}
    if device == "cpu":
        commands |= {"run 11 -p EXAMPLES": "2,000 rows", "export 02 --out alone.ipynb": ""}
        if data.present("clinc150/data_full.json"):  # else it would time the network
            commands["fetch clinc150"] = "the file is there"
    for words, size in commands.items():
        yield words, "command", size, lambda scale, words=words: command(words, scale)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", help="keep the cases whose name or interface has one of these")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    options = parser.parse_args()
    devices.choose(options.device)
    os.environ["WEIGHTBOOK_DATA"] = str(data.folder().resolve())
    print(
        "| Feature | Through | Usual size | Cold | Warm | MB | ×10: cold | Warm | MB |\n" + "| --- " * 9 + "|"
    )
    for name, interface, size, measure in cases(options.device):
        if options.words and not any(word in f"{name} {interface}" for word in options.words):
            continue
        row = [f"`{name}`", interface, size]
        for scale in 1, 10:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                result = measure(scale)
            row += [*result[:2], f"{result[2] / 1e6:,.0f}"] if result else [""] * 3
        print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
