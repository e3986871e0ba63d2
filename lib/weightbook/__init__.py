"""An executable workbook on network weights. Import a study, such as `from weightbook import nca`."""

from pathlib import Path

# The source as it was at import. A kernel goes on running this, whatever is edited afterwards.
SOURCE = {path: path.read_bytes() for path in Path(__file__).resolve().parent.rglob("[!.]*.py")}
