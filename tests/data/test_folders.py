import numpy as np
import pytest
from PIL import Image

from rikeras.arguments import InputError
from rikeras.data import read_image
from rikeras.data.sources import read_source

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


def test_a_folder_without_images_is_named(tmp_path, caplog):
    write(tmp_path, "a/1.png")
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/1.dcm").touch()
    read_source(str(tmp_path))
    assert "scans holds no image" in caplog.text


def test_every_damaged_file_is_named(tmp_path):
    whole = write(tmp_path, "a/good.jpg").read_bytes()
    for name, content in {"cut.jpg": whole[:-20], "empty.png": b"", "text.png": b"hello"}.items():
        (tmp_path / "a" / name).write_bytes(content)
    with pytest.raises(InputError, match=r"3 of the images.*cut.jpg.*empty.png.*text.png"):
        read_source(str(tmp_path))


@pytest.mark.parametrize("other", [GREY[:5], GREY.astype("uint16")])
def test_another_size_or_depth_is_named(tmp_path, other):
    write(tmp_path, "a/1.png")
    write(tmp_path, "b/odd.png", other)
    with pytest.raises(InputError, match=r"one size and bit depth, but .*odd.png"):
        read_source(str(tmp_path))


@pytest.mark.parametrize("name", ["deep.png", "deep.tif"])
def test_16_bit_grey_keeps_every_level(tmp_path, name):
    levels = np.arange(4096, dtype="uint16").reshape(64, 64)
    np.testing.assert_array_equal(read_image(write(tmp_path, name, levels))[..., 0], levels)


def test_a_photo_is_read_as_a_viewer_shows_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels = read_image(write(tmp_path, "photo.jpg", exif=exif, quality=100))
    np.testing.assert_allclose(pixels[..., 0], np.rot90(GREY, -1), atol=2)


def test_files_that_would_lose_something_are_refused(tmp_path):
    import tensorflow as tf

    deep_colour = tmp_path / "deep.png"
    deep_colour.write_bytes(tf.io.encode_png(np.ones((4, 4, 3), "uint16")).numpy())
    pages = write(tmp_path, "pages.tif", save_all=True, append_images=[Image.fromarray(GREY)])
    bands = write(tmp_path, "bands.tif", np.dstack([GREY] * 4))
    for path, cause in {deep_colour: "16-bit colour", pages: "pages", bands: "extra bands"}.items():
        with pytest.raises(InputError, match=f"has .*{cause}"):
            read_image(path)
