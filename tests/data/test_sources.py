import numpy as np
import pytest

from rikeras.base.arguments import InputError
from rikeras.data.options import DataOptions
from rikeras.data.sources.kinds import read_source
from rikeras.tasks.classify import Classify
from rikeras.tasks.dataset import load_dataset
from tests.support import small_arrays

CLEAN = small_arrays()
X, Y = CLEAN["x_train"], CLEAN["y_train"]


def load(path, arrays):
    np.savez(path / "data.npz", **arrays)
    return load_dataset(Classify(), DataOptions(data=str(path / "data.npz")))


def test_the_sample_has_500_of_each_digit(digits):
    assert digits.images.shape == (5000, 28, 28, 1) and digits.images.dtype == np.uint8
    assert np.bincount(digits.labels).tolist() == [500] * 10


@pytest.mark.parametrize(
    "respell",
    [
        lambda name, array: (name.capitalize(), array),
        lambda name, array: (name, array[..., None]),
        lambda name, array: (name, array.astype("float64")),
        lambda name, array: (name, array.astype(">i4")),
        lambda name, array: (name, array.astype("S") if array.ndim == 1 else array),
    ],
)
def test_other_spellings_of_an_npz_read_the_same(tmp_path, respell):
    clean = load(tmp_path, CLEAN)
    other = load(tmp_path, dict(respell(*item) for item in CLEAN.items()))
    assert other.task.names == clean.task.names == ["0", "1", "2"]
    np.testing.assert_array_equal(other.train.images, clean.train.images)
    np.testing.assert_array_equal(other.test.labels, clean.test.labels)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_test": None}, "one array named y_test, but holds: x_train"),
        ({"x_train": X.reshape(48, -1)}, r"x_train must have shape .* \(48, 64\)"),
        ({"x_train": X[:0]}, "x_train must have shape"),
        ({"x_train": X[:, None]}, "channels first"),
        ({"x_train": X.astype(str)}, "x_train must hold numbers"),
        ({"x_train": X * np.nan}, "x_train holds NaN"),
        ({"x_train": X.astype(object)}, "x_train .* not a plain array"),
        ({"x_train": X[:, :6]}, r"test images have shape \(8, 8, 1\)"),
        ({"x_train": X / 255}, "scaled differently"),
        ({"y_train": Y[:-1]}, "48 images but y_train has 47"),
        ({"y_train": np.eye(3)[Y]}, "one-hot"),
        ({"y_train": Y / 2}, "y_train must hold whole numbers"),
        ({"y_train": Y * 0}, "at least two classes"),
        ({"y_train": Y % 2}, r"no training image: \['2'\]"),
    ],
)
def test_a_wrong_array_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, {k: v for k, v in (CLEAN | change).items() if v is not None})


def test_a_cut_off_file_is_named(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, **CLEAN)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=r"not a whole \.npz"):
        read_source(str(path))


@pytest.mark.parametrize("names", [["round", "flat", "long"], ["1", "2", "5"]])
def test_tfds_reads_a_data_set_stored_locally(tmp_path, names):
    import tensorflow as tf
    import tensorflow_datasets as tfds

    features = {
        "image": tfds.features.Image(shape=(8, 8, 1)),
        "label": tfds.features.ClassLabel(names=names),
    }
    rows = tf.data.Dataset.from_tensor_slices({"image": X[..., None], "label": Y})
    tfds.dataset_builders.store_as_tfds_dataset(
        name=f"shapes_{names[0]}",
        version="1.0.0",
        features=tfds.features.FeaturesDict(features),
        split_datasets={"train": rows.skip(0).take(36), "test": rows.skip(36).take(12)},
        data_dir=tmp_path,
        disable_shuffling=True,
    )
    parts = read_source(f"tfds:shapes_{names[0]}", str(tmp_path))
    np.testing.assert_array_equal(parts["test"].images[..., 0], X[36:])
    assert parts["train"].labels.tolist() == [names[label] for label in Y[:36]]
    with pytest.raises(InputError, match="tfds:no_such_data could not be loaded"):
        read_source("tfds:no_such_data", str(tmp_path))
