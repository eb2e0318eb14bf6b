"""Trains the recipe of `mnist --model convnet` in PyTorch, and prints how long reading, training and testing took."""

import argparse
import os
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from common import FASHION_MNIST, read_bytes, restart_as_peer
from torch import Tensor, nn

EPOCHS, BATCH = 3, 64


def block(c_in: int, c_out: int) -> list[nn.Module]:
    return [nn.Conv2d(c_in, c_out, 3, padding=1), nn.BatchNorm2d(c_out), nn.ReLU()]


def read(folder: Path, part: str) -> tuple[Tensor, Tensor]:
    images = read_bytes(folder / f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
    return images, read_bytes(folder / f"{part}-labels-idx1-ubyte.gz", 8).long()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FASHION_MNIST)
    args = parser.parse_args()
    restart_as_peer()

    start = time.perf_counter()
    torch.set_num_threads(os.cpu_count() or 1)
    torch.set_flush_denormal(True)
    model = nn.Sequential(*block(1, 32), nn.MaxPool2d(2), *block(32, 64), *block(64, 64), nn.MaxPool2d(2), nn.Flatten(),
                          nn.Linear(64 * 7 * 7, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 10))
    model.to(memory_format=torch.channels_last)
    images, labels = read(args.data, "train")
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, EPOCHS * len(labels.split(BATCH)))
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(labels)).split(BATCH):
            optimizer.zero_grad()
            F.cross_entropy(model(images[batch] / 255), labels[batch]).backward()
            optimizer.step()
            schedule.step()

    model.eval()
    images, labels = read(args.data, "t10k")
    with torch.inference_mode():
        predicted = torch.cat([model(batch / 255).argmax(1) for batch in images.split(100)])
    print(f"test accuracy: {(predicted == labels).double().mean():.2%} after {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
