import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

from rikeras.config.commands import PredictConfig
from rikeras.data.sources.path_tables import read_path_table
from tests.tasks.support import predict_rows, refusal

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_a_row_may_name_a_well_or_one_channel_of_a_field(plate):
    shutil.copytree(plate / "plate/images", "plate1")
    fields = [f"{well}_s{site}" for well in ("B01", "A01") for site in "12"]
    Path("wells.csv").write_text("Well;compound\nb1;taxol\nA01;DMSO\n")
    lines = [f"plate1/{x}_w2.tif,{'DMSO' if 'A' in x else 'taxol'}" for x in fields]
    Path("files.csv").write_text("\n".join(["file,compound", *lines]))
    whole = {Path(row["path"]).stem: row for row in predict_rows(plate / "run", "plate1")}
    for arguments in (["--images=plate1", "wells.csv"], ["files.csv"]):
        rows = predict_rows(plate / "run", *arguments)
        assert [row["compound"] for row in rows] == ["taxol", "taxol", "DMSO", "DMSO"]
        assert [x["area_nucleus"] for x in rows] == [whole[x]["area_nucleus"] for x in fields]


def test_a_table_of_wells_is_for_one_plate(plate):
    for name in ("plate1", "plate2"):
        shutil.copytree(plate / "plate/images", Path("plates", name))
    command = "predict", plate / "run", "wells.csv"
    Path("wells.csv").write_text("well,compound\nA01,DMSO\n")
    assert "for one plate" in refusal(*command, "--images=plates")
    Path("wells.csv").write_text("plate,well,compound\n1,A01,DMSO\n2,A02,taxol\n")
    assert "several plates" in refusal(*command, "--images=plates/plate1")
    Path("wells.csv").write_text("plate,well,compound\n1,A01,DMSO\n1,A1,taxol\n")
    assert "A01 has several rows" in refusal(*command, "--images=plates/plate1")


def test_a_plate_map_is_read_beside_names_an_overview_and_earlier_maps(plate):
    Path("plate1").mkdir()
    for old, new in (("A01_s1", "A01"), ("B01_s1", "A10")):
        for channel in ("w1", "w2"):
            shutil.copy(plate / f"plate/images/{old}_{channel}.tif", f"plate1/{new}_{channel}.tif")
    shutil.copy("plate1/A01_w1.tif", "plate1/overview.tif")
    Path("wells.csv").write_text("well,name\nA1,DMSO\nA10,taxol\n")
    for _ in range(2):
        rows = predict_rows(
            plate / "run", "--images=plate1", "--output_dir=plate1/out", "wells.csv"
        )
        assert [(x["name"], Path(x["path"]).stem) for x in rows] == [
            ("DMSO", "A01"),
            ("taxol", "A10"),
        ]


def test_wells_of_row_c_are_not_taken_for_channels():
    names = [f"{well}-f.tif" for well in ("B1", "C1", "C2", "C3")]
    for name in names:
        tifffile.imwrite(name, np.zeros((8, 8), np.uint8))
    Path("files.csv").write_text("\n".join(["file", *names]))
    table = read_path_table(Path("files.csv"), PredictConfig(run="run"), bands=3)
    assert [path.name for path, _ in table.rows] == names
