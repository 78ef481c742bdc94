"""Prediction that resumes, that workers share, and that reads and writes URLs."""

import filecmp
import shutil
from pathlib import Path

import distributed
import fsspec
import numpy as np
import pytest
from PIL import Image

from rikeras.data.sources.remote import list_remote_images
from rikeras.evaluation import tiles
from rikeras.inference import PredictConfig, chunks, predict
from tests.image_writers import write_raster
from tests.inference.plates import draw_field, write_series
from tests.support import run_rikeras
from tests.tasks.support import predict_rows, refusal

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.fixture(scope="module")
def scheduler():
    """Its two workers are threads, which spares each an import of TensorFlow."""
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        yield f"--scheduler={cluster.scheduler_address}"


@pytest.fixture
def predicted(monkeypatch):
    """The names of the images that go through the model."""
    names, usual = [], chunks.predict_images

    def predict_images(predictor, frames, job):
        names.extend(own[0].name.name for own in frames)
        return usual(predictor, frames, job)

    monkeypatch.setattr(chunks, "predict_images", predict_images)
    return names


def assert_same_files(first, second):
    names = [sorted(x.relative_to(top) for x in Path(top).rglob("*.*")) for top in (first, second)]
    assert names[0] == names[1] and names[0]
    assert filecmp.cmpfiles(first, second, names[0], shallow=False)[0] == names[0]


def test_an_interrupted_command_carries_on_and_then_forgets(squares, predicted):
    config, files = PredictConfig(run=str(squares / "run")), [str(squares / "data/test")]
    rows = predict(config, files)
    first = [next(rows) for _ in range(5)]
    del rows, predicted[:]
    resumed = [*predict(config, files)]
    assert resumed[:5] == first and len(predicted) == 13
    fresh = [*predict(config, files)]
    assert len(predicted) == 13 + 18 and [x[:2] for x in fresh] == [x[:2] for x in resumed]


def test_only_changed_inputs_and_missing_outputs_are_predicted_again(plate, predicted):
    shutil.copytree(plate / "plate/images", "new")
    shutil.copytree(plate / "run", "run")
    first = predict_rows("run", "--output_dir=out", "new")
    assert predict_rows("run", "--output_dir=out", "new") == first and len(predicted) == 6
    Path("out/A01_s2.tif").unlink()
    shutil.copy("new/A01_s1_w1.tif", "new/B01_s2_w1.tif")
    rows = predict_rows("run", "--output_dir=out", "new")
    assert predicted[6:] == ["A01_s2.bands", "B01_s2.bands"] and rows[:5] == first[:5]
    assert rows[5]["mask"] == "out/B01_s2-2.tif"
    Path("run/model.keras").touch()
    predict_rows("run", "--output_dir=out", "new")
    assert len(predicted) == 8 + 6


def test_workers_give_the_rows_of_one_process_and_a_bad_file_costs_one(squares, scheduler):
    shutil.copytree(squares / "data/test", "new")
    Path("new/1/broken.png").write_text("no picture")
    command = "predict", f"--run={squares / 'run'}", "new"
    (status, alone, said), shared = run_rikeras(*command), run_rikeras(*command, scheduler)
    assert status == shared[0] == 1 and "new/1/broken.png" in said and "new/1/broken" in shared[2]
    first, second = ([x.split(",") for x in text.split()[1:]] for text in (alone, shared[1]))
    assert len(first) == 18 and [x[:2] for x in first] == [x[:2] for x in second]
    np.testing.assert_allclose(*([float(x[2]) for x in rows] for rows in (first, second)), 1e-4)


def test_workers_write_the_files_of_one_process(plate, scheduler):
    shutil.copytree(plate / "plate/images", "new/day1")
    write_series("new/film.tif", [draw_field(seed)[0] for seed in (20, 21)])
    alone = predict_rows(plate / "run", "--output_dir=out", "--polygons", "new")
    Path("out").rename("alone")
    assert predict_rows(plate / "run", "--output_dir=out", "--polygons", scheduler, "new") == alone
    assert_same_files("out", "alone")


def test_workers_share_the_tiles_of_one_raster(plate, scheduler, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_SIDE", 160)
    shared = []
    monkeypatch.setattr(chunks, "_load_once", spy(chunks._load_once, shared))
    write_raster(Path("scene.tif"), draw_field(0, 300)[0], 5e-7)
    predict_rows(plate / "run", "--output_dir=alone", "scene.tif")
    predict_rows(plate / "run", "--output_dir=out", scheduler, "scene.tif")
    assert len(shared) >= 4
    assert_same_files("out", "alone")


def spy(function, calls):
    return lambda *arguments: calls.append(arguments) or function(*arguments)


def test_the_run_the_images_and_the_outputs_may_be_urls(plate, predicted, tmp_path):
    store, top = fsspec.filesystem("memory"), f"memory:///{tmp_path.name}"
    store.put(str(plate / "plate/images"), f"{top}/in/day1", recursive=True)
    store.put(str(plate / "run"), f"{top}/run", recursive=True)
    store.pipe(f"{top}/in/broken.png", b"no picture")
    for table in ("first.csv", "second.csv"):
        flags = f"--output_dir={top}/out", f"--output={top}/{table}", f"{top}/in"
        assert f"{tmp_path.name}/in/broken.png " in refusal("predict", f"{top}/run", *flags)
    assert store.cat(f"{top}/first.csv") == store.cat(f"{top}/second.csv") and len(predicted) == 8
    assert b"/out/day1/A01_s1.tif" in store.cat(f"{top}/first.csv")
    store.get(f"{top}/out/day1", "remote", recursive=True)
    predict_rows(plate / "run", "--output_dir=local", plate / "plate/images")
    assert_same_files("remote", "local")


def test_a_table_may_list_urls(squares):
    files = sorted((squares / "data/test/0").iterdir())[:2]
    lines = ["well,path", *(f"A1,{x.as_uri()}" for x in [*files, files[0].with_stem("gone")])]
    Path("t.csv").write_text("\n".join(lines))
    status, printed, said = run_rikeras("predict", f"--run={squares / 'run'}", "t.csv")
    assert status == 1 and "gone.png does not exist" in said
    assert [x.split(",")[1] for x in printed.split()[1:]] == [x.as_uri() for x in files]


def test_at_a_url_wells_are_no_bands_and_a_field_needs_every_channel(tmp_path):
    names = "A01_s1 B01_s1 B02_s1", "C1-A01 C2-A01 C1-B01 C2-B01 C2-D01"
    for folder, stems in zip(("plate [1]", "split"), names, strict=True):
        Path(folder).mkdir()
        for stem in stems.split():
            Path(folder, f"{stem}.tif").touch()
    images = list_remote_images([f"file://{tmp_path}/{x}" for x in ("plate [1]", "split")])
    assert [x.name.stem for x in images] == [*names[0].split(), "A01", "B01", "C2-D01"]
    assert [bool(x.fault) for x in images] == [False] * 5 + [True]


def test_earlier_outputs_inside_the_input_are_no_input(plate):
    shutil.copytree(plate / "plate/images", "new")
    first = predict_rows(plate / "run", "--output_dir=new/out", "new")
    assert predict_rows(plate / "run", "--output_dir=new/out", "new") == first


def test_a_resumed_command_judges_novelty_among_all_its_images(squares, caplog):
    shutil.copytree(squares / "data/test", "new")
    stripes = np.indices(Image.open(next(Path("new").rglob("*.png"))).size)[0] % 2
    for name in ("0.png", "z.png"):
        Image.fromarray(np.uint8(255 * stripes)).save(Path("new", name))
    config = PredictConfig(run=str(squares / "run"))
    list(predict(config, ["new"]))
    (unbroken,) = [x for x in caplog.messages if "look unlike" in x]
    rows = predict(config, ["new"])
    next(rows), next(rows)
    del rows
    caplog.clear()
    list(predict(config, ["new"]))
    assert [x for x in caplog.messages if "look unlike" in x] == [unbroken]
    assert "of the 20 images" in unbroken
