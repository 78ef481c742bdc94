"""From a plate's files to a table by well, and the evidence that a run saves."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from sklearn import metrics

import rikeras
from rikeras.data.sources.wells import read_wells
from rikeras.data.split import Split
from rikeras.io.images import Reader
from rikeras.tasks.classify.shortcuts import warn_of_background
from tests.image_writers import write_imagej, write_ome
from tests.inference.plates import PIXEL_SIZE, draw_field, write_channel_files, write_series
from tests.tasks.support import list_files, load_dataset, predict_rows, read_metrics, refusal

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def read_predictions(root):
    return [*csv.DictReader((root / "run/predictions.csv").read_text("utf-8-sig").splitlines())]


def test_channels_give_the_same_answers_however_they_are_stored(plate):
    pixels, mask = draw_field(20)
    patterns = ["{name}_w{channel}.tif", "{name}_ch{channel}.tif", "C{channel}-{name}.tif"]
    for number, pattern in enumerate(patterns):
        write_channel_files(Path(f"new/{number}"), "D04_s1", pixels, pattern)
    write_ome(Path("new/a.ome.tif"), pixels, ["w1", "w2"], PIXEL_SIZE)
    write_imagej(Path("new/b.tif"), pixels, ["w1", "w2"], PIXEL_SIZE)
    first, *others = rikeras.load(plate / "run").predict("new")
    assert len(others) == 4 and np.mean(first.mask == mask) > 0.97
    assert first.unit == "um" and first.area_nucleus == (first.mask == 1).sum() * PIXEL_SIZE**2
    for other in others:
        assert other.areas == first.areas and (other.mask == first.mask).all()


def test_a_field_that_lacks_a_channel_is_named(plate):
    shutil.copytree(plate / "plate/images", "new")
    Path("new/A02_s1_w1.tif").unlink()
    assert "A02_s1.bands=w1+w2 lacks a file" in refusal("predict", plate / "run", "new")


def test_a_series_gets_a_row_for_each_frame_and_a_calibrated_stack(plate):
    fields = [draw_field(seed)[0] for seed in (20, 21, 22)]
    Path("new/day1").mkdir(parents=True)
    write_series("new/day1/film.tif", fields)
    rows = predict_rows(plate / "run", "--output_dir=out", "new")
    assert [(x["frame"], x["mask"]) for x in rows] == [(n, "out/day1/film.tif") for n in "123"]
    with tifffile.TiffFile("out/day1/film.tif") as tiff:
        assert tiff.series[0].axes == "TYX" and tiff.pages.first.resolution == (2, 2)
        assert (tiff.imagej_metadata["unit"], tiff.imagej_metadata["finterval"]) == ("micron", 30)
        alone = rikeras.load(plate / "run").predict(fields)
        np.testing.assert_array_equal(tiff.asarray(), [x.mask for x in alone])


def test_wells_get_the_sum_of_their_areas_and_the_mean_of_their_shares(plate):
    fields = predict_rows(plate / "run", plate / "plate/images")
    wells = predict_rows(plate / "run", "--by=well", plate / "plate/images")
    assert [(x["well"], x["images"]) for x in wells] == [("A01", "2"), ("A02", "2"), ("B01", "2")]
    for column, combine in (("area_nucleus", np.sum), ("share_nucleus", np.mean)):
        expected = combine(np.reshape([float(x[column]) for x in fields], (3, 2)), axis=1)
        np.testing.assert_allclose([float(x[column]) for x in wells], expected, atol=1e-4)


def test_a_wells_fields_stay_on_one_side_of_the_split(plate):
    splits = load_dataset("segment", plate / "plate").by_name.values()
    wells = [{Path(path).name[:3] for path in split.files} for split in splits]
    assert len(wells) > 1 and sum(map(len, wells)) == 3


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("B07/f1.tif B07/img_c01.tif", {"well": ["B07", "B07"]}),
        ("r02c07f01p01.tif x_F11_s1.tif", {"well": ["B07", "F11"]}),
        ("one_A01_s1.tif two_A01_s1.tif", {"plate": ["one", "two"], "well": ["A01", "A01"]}),
        ("one/A1.tif two/A1.tif", {"folder": ["one", "two"], "well": ["A01", "A01"]}),
    ],
)
def test_wells_are_read_from_names(names, expected):
    assert read_wells(names.split()) == expected


def test_the_number_of_a_field_is_no_well():
    with pytest.raises(ValueError, match="does not show one well"):
        read_wells(["field_f01.tif", "field_f02.tif"])


def test_a_table_keeps_its_columns_and_can_be_summed_by_one(squares):
    files = sorted((squares / "data/test").rglob("*.png"))[::4]
    lines = [f"=P{n % 2};{path};mine" for n, path in enumerate(files)]
    Path("t.csv").write_text("\n".join(["My slides", "Patient;File;label", *lines, ";;"]))
    rows = predict_rows(squares / "run", "t.csv")
    assert [*rows[0]] == ["Patient", "given_label", "path", "label", "probability"]
    assert [x["path"] for x in rows] == [*map(str, files)] and rows[0]["Patient"] == "'=P0"
    for patient in predict_rows(squares / "run", "--by=patient", "t.csv"):
        labels = [x["label"] for x in rows if x["Patient"] == patient["Patient"]]
        assert [int(patient[f"count_{x}"]) for x in "012"] == [*map(labels.count, "012")]
    assert "'ward', which is none of" in refusal("predict", squares / "run", "--by=ward", "t.csv")


def test_a_classifiers_scores_follow_from_its_saved_predictions(squares):
    rows, saved = read_predictions(squares), read_metrics(squares / "run")
    assert [*rows[0]][:4] == ["path", "group", "fold", "truth"] and len(rows) == 18
    truth, predicted = ([x[name] for x in rows] for name in ("truth", "label"))
    assert saved["accuracy_upright"] == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert saved["kappa"] == pytest.approx(metrics.cohen_kappa_score(truth, predicted))
    probabilities = [[float(x[f"p_{name}"]) for name in "012"] for x in rows]
    expected = metrics.roc_auc_score(truth, probabilities, multi_class="ovr")
    assert saved["roc_auc"] == pytest.approx(expected)
    for name, scores in saved["by_class"].items():
        is_true, is_given = np.equal(truth, name), np.equal(predicted, name)
        assert scores["recall"] == pytest.approx(metrics.recall_score(is_true, is_given))
        assert scores["specificity"] == pytest.approx(metrics.recall_score(~is_true, ~is_given))
    assert f"rikeras {rikeras.__version__}" in saved["methods"]


@pytest.mark.parametrize("tint", [0, 30])
def test_a_background_that_gives_the_class_away_is_named(tint):
    labels, rng = np.arange(40) % 2, np.random.default_rng(0)
    images = rng.normal(50, 2, (40, 16, 16, 1)) + tint * labels[:, None, None, None]
    images[:, 6:10, 6:10] = 250
    assert len(warn_of_background(Split(np.uint8(images), labels))) == bool(tint)


def test_a_mask_of_each_held_out_image_is_scored(plate):
    predictor = rikeras.load(plate / "run")
    rows = read_predictions(plate)
    assert rows
    for row in rows:
        (result,) = predictor.predict(plate / row["path"])
        truth = tifffile.imread(plate / "plate/masks" / f"{Path(row['path']).stem}.tif")
        assert float(row["share_nucleus"]) == pytest.approx(result.share_nucleus, abs=1e-3)
        iou = metrics.jaccard_score(truth.ravel(), result.mask.ravel(), average="macro")
        assert float(row["mean_iou"]) == pytest.approx(iou, abs=1e-3)


def test_channels_are_chosen_by_number(plate):
    dataset = load_dataset("segment", plate / "plate", channels="2")
    field = plate / "plate/images/A01_s1.bands"
    np.testing.assert_array_equal(dataset.format.read(field, Reader()), draw_field(0)[0][..., 1:])
    with pytest.raises(ValueError, match="the training files have 2"):
        dataset.format.read(field.with_name("A01_s1_w1.tif"), Reader())


@pytest.mark.parametrize(
    ("image", "masks", "names"),
    [
        ("{}.tif", ["{}_cp_masks.png"], None),
        ("{}.bmp", ["{}.png"], None),
        ("images/{}.ome.tif", ["masks/{}.tif"], None),
        ("{}.tif", ["{}_nuclei.tif", "{}_cells.tif"], ["background", "cells", "nuclei"]),
    ],
)
def test_masks_are_found_as_people_keep_them(image, masks, names):
    for number in range(4):
        pixels, mask = draw_field(number)
        files = {image: np.uint8(pixels[..., 0] // 10)}
        files |= {x: np.uint8(255 * np.maximum(mask, np.tri(40) * n)) for n, x in enumerate(masks)}
        for pattern, values in files.items():
            (path := Path("data", pattern.format(f"n{number}"))).parent.mkdir(0o777, True, True)
            Image.fromarray(values).save(path)
    assert len(list_files("segment", "data").entries) == 4
    found = load_dataset("segment", "data").task.names
    assert sorted(found) == names if names else len(found) == 2
