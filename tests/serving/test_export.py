import keras
import numpy as np
import pytest
import tensorflow as tf

import rikeras
from rikeras.serving import export_model
from tests.support import noise


def test_signature_equals_predict_and_versions_count_up(tmp_path):
    model = keras.Sequential(
        [
            keras.Input((7, 7, 2)),
            rikeras.RotatedConv2D(3, 3),
            keras.layers.BatchNormalization(),
            keras.layers.Dropout(0.5),
            rikeras.Downsample2D(),
            rikeras.Maxout(),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(2, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(noise(8, 7, 7, 2), np.arange(8) % 2, verbose=0)
    names = np.array(["glatt", "größer"])
    assert export_model(model, names.tolist(), tmp_path) == tmp_path / "1"
    (tmp_path / "9").mkdir()
    assert export_model(model, names.tolist(), tmp_path) == tmp_path / "10"
    assert {path.name for path in tmp_path.iterdir()} == {"1", "9", "10"}

    loaded = tf.saved_model.load(str(tmp_path / "10"))
    for batch in (1, 7, 7):
        images = noise(batch, 7, 7, 2)
        served, expected = loaded.signatures["serving_default"](images=images), model(images)
        np.testing.assert_allclose(served["probabilities"], expected, atol=1e-5)
        assert [name.decode() for name in served["label"].numpy()] == list(
            names[np.argmax(expected, 1)]
        )
    with pytest.raises(ValueError, match="2 classes, but class_names has 1"):
        export_model(model, ["one"], tmp_path)
