"""The notebook runs from top to bottom, and gives the answers that it promises."""

import csv
import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from unittest import mock

import pytest

from tests.support import ROOT

NOTEBOOK = json.loads((ROOT / "docs/quickstart.ipynb").read_text("utf-8"))
CELLS = [cell for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"]


def test_no_output_is_stored():
    assert not [cell for cell in CELLS if cell["outputs"] or cell["execution_count"]]


@pytest.mark.sweep
def test_every_cell_after_the_install_runs(in_tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    display = mock.Mock(spec=["display_html"])  # Only a notebook has IPython.
    monkeypatch.setitem(sys.modules, "IPython.display", display)

    install, *sources = ("".join(cell["source"]) for cell in CELLS)
    assert install.startswith("%pip install")
    names = {}
    for source in sources:
        if source.startswith("!"):
            subprocess.run(source[1:], shell=True, check=True)
        else:
            exec(source, names)

    assert "zero" in display.display_html.call_args.args[0]
    rows = list(csv.DictReader(Path("labels.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 9
    assert sum(Path(row["path"]).name.startswith(row["label"]) for row in rows) >= 8
    assert names["result"].max_error < 1e-5
