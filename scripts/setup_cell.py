# @title Set-up: does nothing where Weightbook is installed
SOURCE = ""  # @param {type:"string"}


def set_up(source, data_sets):
    """On Colab, install from the git URL `source` or an uploaded wheel or zip, and fetch the data."""
    import importlib.metadata
    import importlib.util
    import re
    import shutil
    import subprocess
    import sys
    import tempfile
    from pathlib import Path

    def uploaded(scratch):
        print(
            "SOURCE is empty. Upload a zip of Weightbook's repository, or the wheel that\n"
            "`pip wheel --no-deps .` makes in it. Or open this notebook's stand-alone export, which\n"
            "`make run` writes and links to: that needs no upload."
        )
        uploads = importlib.import_module("google.colab.files").upload()
        if not (names := [name for name in uploads if re.search(r"(?i)\.(whl|zip)$", name)]):
            raise SystemExit("That was not a .whl or .zip file. Run this cell again.")
        if names[0].lower().endswith(".whl"):  # Colab calls a second upload "… (1).whl"
            return shutil.copy(names[0], scratch / re.sub(r" ?\(\d+\)", "", names[0]))
        shutil.unpack_archive(names[0], scratch, "zip")
        return min(scratch.rglob("pyproject.toml"), key=lambda p: len(p.parts), default=scratch / "x").parent

    def install(source, scratch):
        source = f"git+{source.removeprefix('git+')}" if source else uploaded(scratch)
        kept = {p.name: p.version for p in reversed(list(importlib.metadata.distributions())) if p.name}
        pins = scratch / "pins.txt"  # replacing a preinstalled package would force a restart
        pins.write_text("".join(f"{name}==={version}\n" for name, version in kept.items()))
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--constraint", pins, source]
        if (pip := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise SystemExit(f"Could not install Weightbook:\n{pip.stderr}")
        importlib.invalidate_caches()

    found, on_colab = importlib.util.find_spec("weightbook"), "google.colab" in sys.modules
    if not (found and found.origin):  # a folder of that name is not the package
        if not on_colab:
            raise SystemExit("Weightbook is not installed in this kernel. Run `pip install .` in its folder.")
        with tempfile.TemporaryDirectory() as scratch:
            install(source.strip(), Path(scratch))
    if on_colab and data_sets:  # every time, so that running the cell again retries a failed download
        fetch = [sys.executable, "-c", "from weightbook.cli import main; main()", "fetch", *data_sets]
        print(subprocess.run(fetch, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout)


set_up(SOURCE, [])
