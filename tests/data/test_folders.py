import numpy as np
import pytest
from PIL import Image

from rikeras.base.arguments import InputError
from rikeras.data.options import DataOptions
from rikeras.data.sources.kinds import read_source
from rikeras.data.sources.loading import Loader
from rikeras.runs.split_record import with_checksums
from rikeras.tasks.classify import Classify
from rikeras.tasks.dataset import load_dataset
from rikeras.training.findings import data_warnings

GREY = np.arange(48, dtype="uint8").reshape(6, 8)


def write(root, name, pixels=GREY, **options):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(root / name, **options)
    return root / name


def test_mixed_formats_are_read_and_clutter_is_not(tmp_path):
    for name in ("train/a.tif", "train/b.TIFF", "ship/deep/c.png", "ship/d.JPG", "ship/e.bmp"):
        write(tmp_path, name)
    for name in ("ship/._d.png", "__MACOSX/ship/d.png", ".ipynb_checkpoints/a.png"):
        write(tmp_path, name)
    write(tmp_path, "ship/colour.png", np.dstack([GREY] * 3))
    for name in (".DS_Store", "ship/Thumbs.db", "notes.txt"):
        (tmp_path / name).write_text("no image")
    (part,) = read_source(str(tmp_path)).values()
    assert part.labels.tolist() == ["ship"] * 4 + ["train"] * 2
    np.testing.assert_allclose(part.images, np.tile(GREY[..., None], (6, 1, 1, 3)), atol=3)


def test_parts_above_the_classes(tmp_path):
    for name in ("Train/a/1.png", "Train/b/1.png", "val/a/1.png", "TEST/b/1.png"):
        write(tmp_path, name)
    labels = {name: part.labels.tolist() for name, part in read_source(str(tmp_path)).items()}
    assert labels == {"train": ["a", "b"], "validation": ["a"], "test": ["b"]}
    write(tmp_path, "extra/a/1.png")
    with pytest.raises(InputError, match="extra"):
        read_source(str(tmp_path))


@pytest.mark.parametrize(("train", "test"), [("training", "testing"), ("seg_train", "Test set")])
def test_parts_are_never_taken_for_classes(tmp_path, train, test):
    for part in (train, test):
        write(tmp_path, f"nested/{part}/a/1.gif")
        write(tmp_path, f"flat/{part}/1.png")
    assert set(read_source(str(tmp_path / "nested"))) == {"train", "test"}
    with pytest.raises(InputError, match=f"{train} needs a folder for each class"):
        read_source(str(tmp_path / "flat"))


def test_everything_left_out_has_a_reason(tmp_path):
    for name in ("a/1.png", "loose.png"):
        write(tmp_path, name)
    (tmp_path / "scans").mkdir()
    for name in ("scans/1.dcm", "a/2.dcm", "a/Thumbs.db"):
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert len(read_source(str(tmp_path), loader=(loader := Loader()))["train"]) == 1
    assert loader.left_out == {
        f"{tmp_path}/loose.png": "is in no class folder",
        f"{tmp_path}/scans": "holds no image",
        f"{tmp_path}/a/2.dcm": "is not an image file",
    }


def test_every_damaged_file_is_named_and_one_flag_skips_them(tmp_path):
    whole = write(tmp_path, "a/0.jpg").read_bytes()
    for number in range(1, 100):
        write(tmp_path, f"a/{number}.jpg")
    damaged = {"cut.jpg": whole[:-20], "empty.png": b"", "text.png": b"hello"}
    for name, content in damaged.items():
        (tmp_path / "a" / name).write_bytes(content)
    with pytest.raises(InputError, match=r"3 of the images.*cut.jpg.*empty.png.*text.png.*--skip"):
        read_source(str(tmp_path))
    assert len(read_source(str(tmp_path), loader=Loader(skip_unreadable=True))["train"]) == 100
    assert {name: (tmp_path / "a" / name).read_bytes() for name in damaged} == damaged


def test_each_image_keeps_its_own_path_and_label(tmp_path):
    for number in range(50):
        write(tmp_path, f"{number % 3}/{number}.png", np.full((5 + number % 4, 8), number, "uint8"))
    part = read_source(str(tmp_path))["train"]
    numbers = np.asarray(part.images).mean(axis=(1, 2, 3)).astype(int)
    assert part.paths.tolist() == [f"{tmp_path}/{n % 3}/{n}.png" for n in numbers]
    assert part.labels.tolist() == [str(n % 3) for n in numbers] and len(set(numbers)) == 50


def test_a_test_score_that_would_mislead_is_warned_of(tmp_path):
    for name, pixels in {"train/a/1": GREY, "train/b/1": GREY + 1, "test/a/2": GREY}.items():
        write(tmp_path, f"{name}.png", pixels)
    splits = load_dataset(Classify(), DataOptions(data=str(tmp_path)))
    untested, copies = data_warnings(with_checksums(splits))
    assert "no test image: b." in untested and "copies of training files" in copies


@pytest.mark.parametrize(
    "classes", [("post-training", "pre-training"), ("test_A", "test_B"), ("not valid", "valid")]
)
def test_a_class_may_be_named_like_a_part(tmp_path, classes):
    for name in classes:
        write(tmp_path, f"{name}/1.png")
    assert read_source(str(tmp_path))["train"].labels.tolist() == list(classes)


def test_a_source_that_is_nearly_right_gets_advice(tmp_path):
    write(tmp_path, "parts/test/a/1.png")
    write(tmp_path, "flat/1.png").with_name("labels.csv").touch()
    advice = {"parts": "no train/", "flat": "give --data=.*labels.csv", "flat/1.png": "one image"}
    for source, message in advice.items():
        with pytest.raises(InputError, match=message):
            read_source(str(tmp_path / source))


def test_mostly_opaque_alpha_tiffs_mix_with_colour_files(tmp_path):
    write(tmp_path, "a/0.png", np.dstack([GREY] * 3))
    for number in (1, 2):
        write(tmp_path, f"a/{number}.tif", np.dstack([GREY] * 3 + [np.full_like(GREY, 255)]))
    images = read_source(str(tmp_path))["train"].images
    np.testing.assert_array_equal(images, np.tile(GREY[..., None], (3, 1, 1, 3)))
