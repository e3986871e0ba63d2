"""After any edit, a job gives the new answer. With no edit, it is not computed again."""

# ruff: noqa: E501

import importlib
import os
import shutil
import subprocess
import sys
import threading
import types

import numpy as np
import pytest

from weightbook.common import files
from weightbook.memory import trained
from weightbook.nca import Rule, weights
from weightbook.workbook import jobs, notebook

MINE = "open('mine.py', 'w').write({!r})\n".format
EDITS = {  # the source, with K standing for 2 and then for 3. Each job(5) is 10 before, and 15 after
    "a class attribute": "class Arm: rate = K\ndef job(x): return x * Arm.rate",
    "a base class": "class A: rate = K\nclass B(A): pass\ndef job(x): return x * B.rate",
    "a dataclass default": "from dataclasses import dataclass\n@dataclass\nclass A: r: int = K\ndef job(x): return x * A().r",
    "a dataclass factory": (
        "from dataclasses import *\n@dataclass\nclass A: r: int = field(default_factory=lambda: K)\n"
        "def job(x): return x * A().r"
    ),
    "a named tuple": "from typing import NamedTuple\nclass A(NamedTuple): r: int = K\ndef job(x): return x * A().r",
    "an annotation": "class A: r: K\ndef job(x): return x * A.__annotations__['r']",
    "an enum": "import enum\nclass A(enum.Enum): R = K\ndef job(x): return x * A.R.value",
    "a method": "class Arm:\n def go(self, x): return x * K\narm = Arm()\ndef job(x): return arm.go(x)",
    "a bound method": "class Arm:\n def go(self, x): return x * K\njob = Arm().go",
    "a property": "class A:\n @property\n def r(self): return K\ndef job(x): return x * A().r",
    "a static method": "class A:\n @staticmethod\n def r(): return K\ndef job(x): return x * A.r()",
    "a global that a method reads": "r = K\nclass A:\n def go(self, x): return x * r\ndef job(x): return A().go(x)",
    "a function's attribute": "def job(x): return x * job.rate\njob.rate = K",
    "a keyword default": "def job(x, *, r=K): return x * r",
    "a closure": "def make(r): return lambda x: x * r\njob = make(K)",
    "a partial": "from functools import partial\njob = partial(lambda r, x: x * r, K)",
    "a decorator": (
        "import functools\ndef by(f):\n @functools.wraps(f)\n def g(x): return f(x) * K\n return g\n"
        "@by\ndef job(x): return x"
    ),
    "a table": "import pandas as pd\nt = pd.DataFrame({'r': [K]})\ndef job(x): return x * int(t.r[0])",
    "a torch module": (
        "import torch\nclass Net(torch.nn.Module):\n def forward(self, x): return x * K\ndef job(x): return Net()(x)"
    ),
    "a tensor": "import torch\nr = torch.tensor(K)\ndef job(x): return x * int(r)",
    "a cached helper": "from functools import cache\n@cache\ndef go(x): return x * K\ndef job(x): return go(x)",
    "a helper cached under another name": (
        "from functools import cache\ndef go(x): return x * K\nkept = cache(go)\ndef job(x): return kept(x)"
    ),
    "a helper that remembers an older global": (
        "from functools import cache\nr = 1\n@cache\ndef go(x): return x * r\ngo(5)\nr = K\ndef job(x): return go(x)"
    ),
    "a library constant": "from weightbook.nca import weights\nweights.RED = K\ndef job(x): return x * weights.RED",
    "a library function": (
        "from weightbook.nca import weights\nr = K\nweights.RED = lambda: r\ndef job(x): return x * weights.RED()"
    ),
    "a package's constant": "import math\nmath.rate = K\ndef job(x): return x * math.rate",
    "the reader's module": MINE("def go(x): return x * K") + "import mine\ndef job(x): return mine.go(x)",
    "a name from that module": MINE("r = K\ndef job(x): return x * r") + "from mine import job",
    "that module, imported late": MINE("r = K") + "def job(x):\n import mine\n return x * mine.r",
    "that module, changed in memory": MINE("r = 1")
    + "import mine\nmine.r = K\ndef job(x): return x * mine.r",
    "a file opened by name": "open('rate.txt', 'w').write('K')\ndef job(x): return x * int(open('rate.txt').read())",
    "a file with a computed name": (
        "import numpy as np\nfor n in 5, 6: np.save(f'r{n}', K)\ndef job(x): return x * int(np.load(f'r{x}.npy'))"
    ),
    "a file that is opened in Rust": (
        "import numpy as np\nfrom safetensors.numpy import *\nsave_file({'r': np.array([K])}, 'r.st')\n"
        "def job(x): return x * int(load_file('r.st')['r'][0])"
    ),
    "a folder's files": (
        "import os\nfor n in range(K): os.makedirs(f'd/{n}', exist_ok=True)\ndef job(x): return x * len(os.listdir('d'))"
    ),
}
DOUBTS = {
    "the environment": "import os\nos.environ['RATE'] = 'K'\ndef job(x): return x * int(os.environ['RATE'])",
    "eval": "r = K\ndef job(x): return x * eval('r')",
    "globals": "r = K\ndef job(x): return x * globals()['r']",
    "a lock": "import threading\nclass A: lock, r = threading.Lock(), K\ndef job(x): return x * A.r",
    "another program": (
        "import subprocess\nopen('r.txt', 'w').write('K')\n"
        "def job(x): return x * int(subprocess.check_output('cat r.txt', shell=True))"
    ),
}


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """`kernel(source)` runs it as a restarted notebook would, and returns its `job`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(weights, "RED", weights.RED)
    monkeypatch.setenv("RATE", "")

    def run(source):
        sys.modules.pop("mine", None)
        monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
        importlib.invalidate_caches()
        exec(source, vars(main))
        return main.job

    yield run
    sys.modules.pop("mine", None)


def stored(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*.npz")}


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("name", EDITS | DOUBTS)
def test_an_edit_gives_the_new_answer_and_no_edit_the_stored_one(name, workers, kernel, tmp_path, capsys):
    def answers(k):
        job = kernel((EDITS | DOUBTS)[name].replace("K", str(k)))
        return jobs.run(job, [{"x": 5}, {"x": 6}], tmp_path / "cache", workers=workers)

    assert (answers(2), answers(3)) == ([10, 12], [15, 18])
    before = stored(tmp_path / "cache")
    assert answers(3) == [15, 18]
    assert stored(tmp_path / "cache") == before
    assert bool(before) == ("Not cached" not in capsys.readouterr().out) == (name in EDITS)


def test_a_module_edited_but_not_reloaded_is_not_stored_as_its_new_self(kernel, tmp_path):
    calls, use = [{"x": 5}, {"x": 6}], "import mine\ndef job(x): return x * mine.r"
    old = kernel(MINE("r = 2") + use)
    (tmp_path / "mine.py").write_text("r = 3")
    assert jobs.run(old, calls, tmp_path, workers=2) == [10, 12]
    assert jobs.run(kernel(use), calls, tmp_path, workers=2) == [15, 18]


def test_an_unseeded_draw_is_not_stored_and_a_seeded_one_is(kernel, tmp_path):
    for seeding, count in ("0", 0), ("np.random.seed(x)", 1):
        job = kernel(f"import numpy as np\ndef job(x):\n {seeding}\n return np.random.rand()")
        jobs.run(job, [{"x": 5}], tmp_path)
        assert len(stored(tmp_path)) == count


def test_a_job_may_read_the_run_and_return_what_cannot_be_stored(tmp_path, capsys):
    run = notebook.start("x", {"OUT": str(tmp_path), "SEED": 7}, uses_gpu=False)
    assert run.jobs(lambda n: run.seed + n, [{"n": 1}, {"n": 2}]) == [8, 9]
    assert len(stored(run.cache)) == 2
    assert run.job(lambda: {1, 2}) == {1, 2}
    assert "A set cannot be stored" in capsys.readouterr().out


def test_what_cannot_be_hashed_never_has_the_same_key():
    lock = threading.Lock()
    assert jobs.key(lock) != jobs.key(lock)
    assert jobs.key(np.arange(3)) == jobs.key(np.arange(3)) != jobs.key(np.arange(3.0))


@pytest.mark.parametrize(
    ("reached", "owner", "name"), [(Rule, Rule, "fire_rate"), (trained.train_a3, trained, "np")]
)
def test_a_patch_changes_the_key_of_an_annotated_class_and_a_decorated_function(
    reached, owner, name, monkeypatch
):
    before = jobs.key(reached)
    monkeypatch.setattr(owner, name, 0.25)
    assert before != jobs.key(reached) == jobs.key(reached)


def test_keys_are_equal_in_another_process_whatever_it_has_imported():
    code = (
        "from weightbook import lineages, nca, plasticity\nfrom weightbook.workbook import jobs\nIMPORT\n"
        "def job(x): return [nca.grow(v) for v in x if v in {'a', 'b', 'c'}]\n"
        "print(jobs.key(job, plasticity.trial, plasticity.TOXIC, lineages.training.train, {'a': [1.5]}))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code.replace("IMPORT", extra)], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n, extra in [
            ("1", ""),
            ("2", "import weightbook.nca.figures; nca.grow(nca.load('snail-growing'), 2)"),
        ]
    )
    assert first == second


STUDY = {
    "constants.py": "RATE = 2\n",
    "kernel.py": (
        "from weightbook.common import compiled\nfrom weightbook.toy.constants import RATE\n\n"
        "@compiled.kernel()\ndef scale(x):\n    return x * RATE\n"
    ),
}
SESSION = """
from pathlib import Path
from weightbook.toy import constants, kernel
from weightbook.workbook import jobs
def edit(rate): Path(constants.__file__).write_text(f"RATE = {rate}\\n")
def job(x): return kernel.scale(x)
def answer(x): print("=", jobs.run(job, [{"x": x}], Path("cache"))[0], len(kernel.scale.stats.cache_misses))
"""


def test_editing_the_librarys_source_reaches_compiled_code_even_under_an_open_kernel(tmp_path):
    shutil.copytree(files.PACKAGE, tmp_path / "weightbook", ignore=shutil.ignore_patterns("__pycache__"))
    for name, source in (STUDY | {"__init__.py": ""}).items():
        files.write(tmp_path / "weightbook/toy" / name, source)

    def session(code):
        done = subprocess.check_output([sys.executable, "-B", "-c", SESSION + code], cwd=tmp_path, text=True)
        return [line for line in done.splitlines() if line.startswith("=")], "restart the kernel" in done

    assert session("answer(5)") == (["= 10 1"], False)
    assert session("answer(6); edit(3); answer(7)") == (["= 12 0", "= 14 0"], True)
    assert session("edit(4); answer(5)") == (["= 15 1"], True)
    assert session("answer(5); answer(7)") == (["= 20 1", "= 28 1"], False)


def test_no_kernel_uses_numbas_own_cache():
    sources = [path for path in files.PACKAGE.rglob("*.py") if path.name != "compiled.py"]
    assert [path.name for path in sources if "cache=True" in path.read_text("utf-8")] == []
