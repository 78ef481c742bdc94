"""Fine-tunes timm's ResNet-18 for a given time. It runs in its own environment, without rikeras.

Its arguments are an .npz of images and a JSON list of jobs. It prints each job's test accuracy.
"""

import json
import math
import sys

import numpy as np
import timm
import torch
from harness import Stopwatch
from torch.nn import functional

SIDE, BATCH_SIZE, WARMUP = 112, 16, 0.1
MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def prepare(images, side):
    x = torch.from_numpy(images).permute(0, 3, 1, 2).expand(-1, 3, -1, -1) / 255
    x = functional.interpolate(x, side, mode="bilinear", antialias=True)
    return ((x - MEAN) / DEVIATION).contiguous(memory_format=torch.channels_last)


def augment(image, rng):
    return np.rot90(image[:: rng.choice([1, -1])], rng.integers(4))


def fine_tune(images, labels, seconds, seed, side, rate):
    torch.manual_seed(seed)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=labels.max() + 1)
    model = model.to(memory_format=torch.channels_last).train()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    rng, order, watch = np.random.default_rng(seed), [], Stopwatch()
    while (done := watch.read() / seconds) < 1:
        shape = min(0.1 + done / WARMUP, (1 + math.cos(math.pi * done)) / 2)
        optimizer.param_groups[0]["lr"] = rate * shape
        while len(order) < BATCH_SIZE:
            order += [*rng.permutation(len(labels))]
        rows, order = order[:BATCH_SIZE], order[BATCH_SIZE:]
        logits = model(prepare(np.stack([augment(images[row], rng) for row in rows]), side))
        wanted = torch.from_numpy(labels[rows]).long()
        functional.cross_entropy(logits, wanted, label_smoothing=0.1).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.eval()


@torch.no_grad()
def measure_accuracy(model, images, labels, side):
    batches = np.array_split(images, math.ceil(len(images) / 32))
    return float(
        np.mean(torch.cat([model(prepare(x, side)) for x in batches]).argmax(1).numpy() == labels)
    )


if __name__ == "__main__":
    data = dict(np.load(sys.argv[1]))
    with open(sys.argv[2]) as file:
        for job in json.load(file):
            rows, side = job.pop("rows"), job.setdefault("side", SIDE)
            model = fine_tune(data["x_train"][rows], data["y_train"][rows], **job)
            print(measure_accuracy(model, data["x_test"], data["y_test"], side), flush=True)
