# @title Set-up: does nothing where Weightbook is installed
SOURCE = ""  # @param {type:"string"}


def set_up(source, data_sets):
    """On Colab, install from the git URL `source` or an uploaded wheel or zip, and fetch the data."""
    import importlib.metadata
    import importlib.util
    import subprocess
    import sys
    import tempfile
    from pathlib import Path

    found = importlib.util.find_spec("weightbook")
    if found and found.origin:  # a folder of that name is not the package
        return
    if "google.colab" not in sys.modules:
        raise SystemExit("Weightbook is not installed in this kernel. Run `pip install .` in its folder.")
    if source := source.strip():
        source = source if source.startswith("git+") else f"git+{source}"
    else:
        print("SOURCE is empty. Upload a Weightbook wheel, or a zip of its repository.")
        uploads = importlib.import_module("google.colab.files").upload()
        if not (names := [name for name in uploads if name.lower().endswith((".whl", ".zip"))]):
            raise SystemExit("That was not a .whl or .zip file. Run this cell again.")
        source = str(Path(names[0]).resolve())
    kept = {p.name: p.version for p in reversed(list(importlib.metadata.distributions())) if p.name}
    with tempfile.NamedTemporaryFile("w") as pins:  # replacing a preinstalled package would force a restart
        print(*(f"{name}==={version}" for name, version in kept.items()), sep="\n", file=pins, flush=True)
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--constraint", pins.name, source]
        pip = subprocess.run(command, capture_output=True, text=True)
    if pip.returncode:
        raise SystemExit(f"Could not install from {source}:\n{pip.stderr}")
    importlib.invalidate_caches()
    if data_sets:
        fetch = [
            sys.executable,
            "-c",
            "from weightbook.cli import main; main()",
            "fetch",
            *data_sets,
        ]
        print(subprocess.run(fetch, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout)


set_up(SOURCE, [])
