"""Times the classical models and a product of integers beside scikit-learn and NumPy, and checks that they agree."""

import argparse
import gzip
import json
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from sklearn.cluster import DBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

IMAGES = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")


@dataclass
class Case:
    title: str
    job: str
    inputs: dict[str, Any]
    peer: Callable[[], float]
    tolerance: float


def pca(x: Any, size: int, solver: str) -> Case:
    job = "pca" if solver == "auto" else "pca_randomized"
    return Case(f"PCA, {size} components, {solver}", job, {"x": x, "size": size},
                lambda: PCA(size, svd_solver=solver, random_state=0).fit(x).explained_variance_ratio_.sum(), 1e-3)


def kmeans(x: Any, size: int) -> Case:
    return Case(f"k-means, {size} given centres, to the end", "kmeans", {"x": x, "size": size},
                lambda: KMeans(size, init=x[:size]).fit(x).inertia_, 1e-3)


def seeded_kmeans(x: Any, size: int) -> Case:
    """The two draw other centres, so both take the same number of steps, and end only about as well."""
    return Case(f"k-means++, {size} centres, 20 steps", "kmeans_seeded", {"x": x, "size": size},
                lambda: KMeans(size, max_iter=20, tol=0, random_state=0).fit(x).inertia_, 5e-2)


def dbscan(x: Any, eps: float) -> Case:
    return Case(f"DBSCAN, {x.shape[1]} features, eps {eps}", "dbscan", {"x": x, "size": 5, "eps": eps},
                lambda: DBSCAN(eps, n_jobs=-1).fit_predict(x).sum(), 0)


def radius_search(x: Any, radius: float) -> Case:
    def count() -> float:
        return sum(map(len, NearestNeighbors(n_jobs=-1).fit(x).radius_neighbors(x, radius, sort_results=True)[1]))

    title = f"radius search, {x.shape[1]} features, radius {radius}"
    return Case(title, "radius", {"x": x, "eps": radius}, count, 1e-6)


def cases() -> Iterator[Case]:
    pixels = np.frombuffer(gzip.decompress(IMAGES.read_bytes()), np.uint8, offset=16)
    images = pixels.reshape(-1, 784).astype(np.float32) / 255
    yield from (pca(images, 50, "auto"), pca(images, 50, "randomized"))
    yield from (kmeans(images, 10), seeded_kmeans(images, 10), seeded_kmeans(images, 100))
    random = np.random.default_rng(0)
    points = random.normal(size=(100_000, 2)) + random.uniform(-20, 20, (20, 2))[random.integers(20, size=100_000)]
    yield from (dbscan(points, 0.1), dbscan(points, 1))
    points = random.normal(size=(20_000, 64)) + random.uniform(-3, 3, (20, 64))[random.integers(20, size=20_000)]
    yield from (dbscan(points, 9), dbscan(points, 12), radius_search(points, 9), radius_search(points, 12))
    matrix = random.integers(-100, 100, (1500, 1500))
    yield Case("int64 product", "matmul", {"x": matrix}, lambda: (matrix @ matrix).sum(), 0)


def compare(program: Path, case: Case, rounds: int) -> str:
    own, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "inputs.safetensors")
        save_file({name: np.asarray(value) for name, value in case.inputs.items()}, path)
        for _ in range(rounds):
            start = time.perf_counter()
            expected = case.peer()
            theirs.append(time.perf_counter() - start)
            time.sleep(0.5)  # for the peer's threads to stop spinning
            report = json.loads(subprocess.run([program, case.job, path], check=True, stdout=subprocess.PIPE).stdout)
            own.append(report["seconds"])
    if not math.isclose(report["result"], expected, rel_tol=case.tolerance):
        raise SystemExit(f"{case.title}: Ebb has {report['result']}, and the peer {expected}")
    ebb, peer = statistics.median(own), statistics.median(theirs)
    return f"| {case.title} | {peer:.3f} | {ebb:.3f} | {peer / ebb:.2f}× | {report['peak_mb']:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="build/benchmarks/toolbox")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a part of a job's title")
    arguments = parser.parse_args()
    print("| Job | Peer, s | Ebb, s | Ratio | Ebb's peak, MB |")
    for case in cases():
        if arguments.only in case.title:
            print(compare(arguments.program, case, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
