"""Which variables of an open notebook were computed before its settings or files changed."""

import symtable
from collections.abc import Mapping
from typing import Any

from IPython import get_ipython

from weightbook.common.errors import WeightbookError

NAME = "weightbook cells"


class Cells:
    """Follows each cell that the kernel runs. A name that it sets comes from whatever the cell read."""

    def __init__(self) -> None:
        self.origins: dict[
            str, frozenset[str]
        ] = {}  # for each name, the stamps of the runs that it came from
        self.reads: set[str] = set()
        self.sets: set[str] = set()
        self.used: set[str] = set()  # the runs that this cell has called

    def pre_run_cell(self, cell: Any) -> None:
        self.reads, self.sets, self.used = set(), set(), set()
        try:
            code = get_ipython().transform_cell(cell.raw_cell)
            symbols = symtable.symtable(code, NAME, "exec").get_symbols()
        except SyntaxError:  # the kernel will say so
            return
        self.sets = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
        self.reads = {s.get_name() for s in symbols if s.is_referenced()} - self.sets

    def post_run_cell(self, result: Any) -> None:
        if result and result.success:
            origin = frozenset(self.used).union(*(self.origins.get(name, ()) for name in self.reads))
            self.origins |= dict.fromkeys(self.sets, origin)

    def start(self) -> None:
        """This cell starts a run, and so takes nothing from the one before."""
        self.reads, self.used = set(), set()

    def check(self, stamp: str) -> None:
        """Stop a cell that would join the run `stamp` to what another one computed."""
        self.used.add(stamp)
        if old := sorted(name for name in self.reads if self.origins.get(name, {stamp}) - {stamp}):
            raise WeightbookError(
                f"`{old[0]}` comes from earlier settings or files. Run every cell from the start cell on."
            )


def watch(variables: Mapping[str, Any]) -> Cells:
    """The kernel's one `Cells`. Outside a kernel, one that sees nothing."""
    shell = get_ipython()
    if not shell or variables is not shell.user_ns:
        return Cells()
    if NAME not in shell.meta:
        shell.meta[NAME] = cells = Cells()
        shell.events.register("pre_run_cell", cells.pre_run_cell)
        shell.events.register("post_run_cell", cells.post_run_cell)
    return shell.meta[NAME]
