"""ImageNet's ResNet-18. Tests that need its weights are skipped if they cannot be downloaded."""

import json

import huggingface_hub
import keras
import numpy as np
import pytest

import rikeras
from rikeras.cli.main import main
from rikeras.models.backbones import imagenet
from tests.support import ROOT, small_arrays


@pytest.fixture(scope="module")
def weights():
    try:
        return huggingface_hub.hf_hub_download(imagenet.REPOSITORY, imagenet.FILE)
    except OSError:
        pytest.skip("Hugging Face cannot be reached.")


def test_a_proxys_error_is_one_line_that_says_what_to_do(monkeypatch):
    def refuse(*_):
        raise RuntimeError("407 Proxy Authentication Required\nand more")  # httpx's is no OSError.

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(ValueError, match=r"^[^\n]*407 Proxy[^\n]*--pretrained_weights"):
        rikeras.build_pretrained_model((8, 8, 3), 2)


def test_our_resnet_gives_timms_outputs(weights):
    model = rikeras.build_pretrained_model((None, None, 3))
    for sides, logits in np.load(ROOT / "tests/fixtures/timm_resnet18.npz").items():
        images = np.random.RandomState(0).rand(1, *map(int, sides.split("x")), 3)
        # Twice over: on some processors oneDNN convolves a lone image hundreds of times slower.
        found = model(np.repeat(images, 2, axis=0))[:1]
        np.testing.assert_allclose(np.log(found), keras.ops.log_softmax(logits), atol=1e-4)


def test_one_flag_fine_tunes_it_into_an_invariant_model(weights, in_tmp_path):
    np.savez("data.npz", **small_arrays(train=18, test=3))
    flags = ["--data=data.npz", "--epochs=1", "--pretrained_side=16", "--output_dir=run"]
    assert main(["train", "--model=pretrained", f"--pretrained_weights={weights}", *flags]) == 0
    with open("run/metrics.json", encoding="utf-8") as file:
        check = json.load(file)["invariance"]
    assert check["max_error"] < 1e-5 < check["errors_by_angle"]["45"]


def test_a_wrong_file_is_named(tmp_path):
    (tmp_path / "page.html").write_text("<html>Not found</html>")
    for name in ("page.html", "gone"):
        with pytest.raises(ValueError, match=rf"{name} is not the model\.safetensors of timm"):
            rikeras.build_pretrained_model(weights=tmp_path / name)


def test_with_no_network_the_message_says_what_to_fetch_and_where_to_put_it(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ValueError, match=r"main/model\.safetensors .* --pretrained_weights"):
        rikeras.build_pretrained_model()
