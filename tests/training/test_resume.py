import dataclasses
import subprocess
import sys
import time
from pathlib import Path

import keras
import numpy as np
import pytest

from rikeras.arguments import InputError
from rikeras.cli.flags import parse_config
from rikeras.data.scaling import learn_scaling
from rikeras.training import TrainConfig, train
from rikeras.training.checkpoint import Checkpoint
from rikeras.training.fitting import fit_model
from rikeras.training.job import load_data
from rikeras.training.recipes import build_model
from rikeras.training.run_folder import claim_run_folder
from tests.support import ROOT, small_arrays


@pytest.fixture(autouse=True)
def data(in_tmp_path):
    np.savez("data.npz", **small_arrays())


def test_a_killed_run_resumes_to_the_result_of_an_unbroken_one(capsys):
    flags = ["--data=data.npz", "--width=tiny", "--stages=1", "--epochs=8", "--batch_size=8"]
    run = Path("runs/invariant-1")
    with subprocess.Popen([sys.executable, ROOT / "train/main.py", *flags]) as process:
        while not (run / "checkpoint.npz").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not (run / "model.keras").exists()

    assert train(parse_config(flags)) == run
    assert "Resuming after epoch" in capsys.readouterr().err
    unbroken = train(parse_config(flags))
    assert unbroken == Path("runs/invariant-2")
    models = [keras.saving.load_model(folder / "model.keras") for folder in (run, unbroken)]
    assert all(map(np.array_equal, *(model.get_weights() for model in models)))


def test_both_phases_of_rif_resume_exactly():
    splits, config = load_data(TrainConfig(data="data.npz", model="rif", epochs=3, batch_size=16))

    def fit(path, epochs):
        model = build_model(config, splits)
        checkpoint, so_far = (
            Checkpoint(Path(path), model, splits),
            dataclasses.replace(config, epochs=epochs),
        )
        history = fit_model(
            model, learn_scaling(splits.train.images), splits, so_far, (), checkpoint
        )
        return model.get_weights(), [epoch["phase2_loss"] for epoch in history]

    fit("broken.npz", epochs=1)
    (weights, losses), (expected_weights, expected_losses) = (
        fit("broken.npz", 3),
        fit("whole.npz", 3),
    )
    assert all(map(np.array_equal, weights, expected_weights)) and losses == expected_losses


def test_a_checkpoint_of_other_data_or_a_damaged_one_is_refused():
    splits, config = load_data(TrainConfig(data="data.npz", width="tiny"))
    model, path = build_model(config, splits), Path("checkpoint.npz")
    Checkpoint(path, model, splits).save([{"loss": 1.0}])
    assert Checkpoint(path, model, splits).restore() == [{"loss": 1.0}]
    splits.train.images[0, 0, 0] += 1
    with pytest.raises(InputError, match="have changed"):
        Checkpoint(path, model, splits).restore()
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="Cannot resume"):
        Checkpoint(path, model, splits).restore()


def test_only_the_same_flags_take_up_a_folder_and_one_run_at_a_time():
    config = TrainConfig(output_dir="run")

    def refuses(config, reason):
        with pytest.raises(InputError, match=reason), claim_run_folder(config):
            pass

    with claim_run_folder(config) as folder:
        (folder / "checkpoint.partial").touch()  # Interrupted while saving the first.
    with claim_run_folder(config):
        (folder / "checkpoint.npz").touch()
        refuses(config, "in use by another run")
    refuses(dataclasses.replace(config, seed=1), "other flags")
    with claim_run_folder(config):
        (folder / "metrics.json").touch()
    refuses(config, "finished run")
