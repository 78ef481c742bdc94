import shutil
from pathlib import Path

import pytest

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
    Path("wells.csv").write_text("plate,well,compound\n1,A01,DMSO\n2,A1,taxol\n")
    assert "A01 has several rows" in refusal(*command, "--images=plates/plate1")
