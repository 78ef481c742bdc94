"""Saves timm's own logits for some seeded images, which the tests compare our ResNet-18 with.

Run it in an environment with timm; it does not import rikeras.
"""

from pathlib import Path

import numpy as np
import timm
import torch

FIXTURE = Path(__file__).resolve().parents[1] / "tests" / "fixtures" / "timm_resnet18.npz"

if __name__ == "__main__":
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    mean, deviation = (np.float32(model.pretrained_cfg[name]) for name in ("mean", "std"))
    logits = {}
    for height, width in [(224, 224), (45, 64)]:  # Padding differs on odd and even sides.
        images = np.random.RandomState(0).rand(1, height, width, 3).astype("float32")
        with torch.no_grad():
            outputs = model(torch.from_numpy((images - mean) / deviation).permute(0, 3, 1, 2))
        logits[f"{height}x{width}"] = outputs.numpy()
    np.savez_compressed(FIXTURE, **logits)
    print(f"timm {timm.__version__}, torch {torch.__version__}: {FIXTURE}")
