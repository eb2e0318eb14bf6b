"""Draws the speedups that compare.py has written as JSON."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

SERIES = {"captured": ("captured, against the fastest of PyTorch, torch.compile and JAX", "#14607a"),
          "eager": ("eager, against PyTorch eager", "#9cc5d3")}
BAR = 0.38


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    args = parser.parse_args()
    table = json.loads(args.results.read_text())

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ebb", "font.size": 10})
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    for index, (mode, (label, colour)) in enumerate(SERIES.items()):
        places = [place + (index - 0.5) * BAR for place in range(len(table))]
        bars = axes.barh(places, [row["speedup"][mode] for row in table.values()], BAR, label=label, color=colour)
        axes.bar_label(bars, fmt="%.1f×", padding=3)
    axes.axvline(1, color="#444444", linewidth=1, linestyle=":")
    axes.set_yticks(range(len(table)), list(table))
    axes.invert_yaxis()
    axes.set_xlabel("Training steps that Ebb takes while the peer takes one")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(args.chart, metadata={"Date": None} if args.chart.suffix == ".svg" else None)


if __name__ == "__main__":
    main()
