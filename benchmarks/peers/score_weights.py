"""Scores weights that the mnist example saved, in PyTorch."""

import argparse
from pathlib import Path

import torch
from common import FASHION_MNIST, read_bytes
from safetensors.torch import load_file
from workloads import LeNet, Mlp


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--model", choices=("mlp", "lenet"), default="lenet")
    parser.add_argument("--data", type=Path, default=FASHION_MNIST,
                        help="a folder with the gzipped t10k files")
    args = parser.parse_args()

    model, shape = (LeNet(), (-1, 1, 28, 28)) if args.model == "lenet" else (Mlp(), (-1, 784))
    model.load_state_dict(load_file(args.weights))
    images = read_bytes(args.data / "t10k-images-idx3-ubyte.gz", 16).reshape(shape) / 255
    labels = read_bytes(args.data / "t10k-labels-idx1-ubyte.gz", 8)
    with torch.no_grad():
        predicted = torch.cat([model(batch).argmax(1) for batch in images.split(500)])
    print(f"test accuracy: {(predicted == labels).double().mean():.2%}")


if __name__ == "__main__":
    main()
