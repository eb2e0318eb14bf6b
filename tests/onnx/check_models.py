"""Compares Ebb's outputs and gradients with PyTorch's, for the models that benchmarks/peers/onnx_models.py has written.

    EBB_PROGRAMS=build/tests python tests/onnx/check_models.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import load_file
from support import Ebb


def gradients_by_name(path, results, case):
    """Under PyTorch's names. A weight that an exporter has merged with another, or reordered, is left out."""
    sizes = {key.removeprefix("size."): float(size) for key, size in case.items() if key.startswith("size.")}
    found = {key.removeprefix("grad."): value for key, value in results.items() if key.startswith("grad.in.")}
    for stored in onnx.load(path).graph.initializer:
        gradient = results.get(f"grad.{stored.name}")
        size = np.abs(onnx.numpy_helper.to_array(stored)).sum(dtype="f8")
        keys = [key for key in sizes if abs(sizes[key] - size) < 1e-11 * size]
        if gradient is not None and len(keys) == 1 and gradient.ndim == case[f"grad.{keys[0]}"].ndim:
            # A renamed matrix is that of a product, unless a table of embeddings has taken the name of a tied one.
            is_square = gradient.ndim == 2 and len(set(gradient.shape)) == 1
            is_transposed = stored.name != keys[0] if is_square else gradient.shape != case[f"grad.{keys[0]}"].shape
            found[keys[0]] = found.get(keys[0], 0) + (gradient.T if is_transposed else gradient)
    return found


def main():
    is_right = True
    with Ebb("--captured") as ebb:
        for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
            for case in map(load_file, sorted(path.parent.glob(f"{path.stem.split('-')[0]}-*.safetensors"))):
                if "out" not in case:
                    continue
                inputs = [case[key] for key in sorted(case) if key.startswith("in.")]
                results = ebb.named(path, inputs, **{key: case[key] for key in ["upstream"] if key in case})
                error = np.linalg.norm(results["out.0"] - case["out"]) / np.linalg.norm(case["out"])
                found = gradients_by_name(path, results, case) if "upstream" in case else {}
                # Some gradients, such as that of the keys' bias, are nothing but rounding errors.
                floor = 1e-3 * np.median([np.linalg.norm(case[f"grad.{key}"]) for key in found] or [0])
                worst = max((np.linalg.norm(got - case[f"grad.{key}"]) / (np.linalg.norm(case[f"grad.{key}"]) + floor)
                             for key, got in found.items()), default=0)
                print(f"{path.stem:17} batch {len(inputs[0]):2}: output off by {error:.0e}",
                      f"and {len(found)} gradients by at most {worst:.0e}" if found else "", flush=True)
                # A ReLU or a maximum that a rounding error tips moves the gradient of an image by up to 1%.
                is_right &= bool(error < 1e-4 and worst < 2e-2 and (found or "upstream" not in case))
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
