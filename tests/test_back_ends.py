import importlib.util

import numpy as np
import pytest

from tests.back_end_outputs import outputs
from tests.support import run_python

WITHOUT_TENSORFLOW = """
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "tifffile", "imagecodecs", "tqdm"]))
import numpy as np, rikeras
from tests.back_end_outputs import outputs
np.savez("outputs.npz", **outputs())
assert rikeras.build_rif_model((8, 8, 1)).predict(np.ones((2, 8, 8, 1))).shape == (2, 9)
assert np.isfinite(rikeras.build_dbn_model(4, 2).fit(np.eye(4)).history["loss"][0])
"""


@pytest.mark.parametrize("back_end", ["jax", "torch"])
def test_another_back_end_predicts_and_trains_as_tensorflow_does(back_end, tmp_path):
    if back_end == "torch" and not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    quick = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}  # Nearly all of its time is compiling.
    process = run_python("-c", WITHOUT_TENSORFLOW, cwd=tmp_path, KERAS_BACKEND=back_end, **quick)
    assert process.returncode == 0, process.stderr
    found = np.load(tmp_path / "outputs.npz")
    for name, expected in outputs().items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-4, atol=1e-4, err_msg=name)
    assert np.abs(found["trained"] - found["untrained"]).max() > 1e-3
    np.testing.assert_allclose(found["turned"], found["trained"], atol=1e-5)
