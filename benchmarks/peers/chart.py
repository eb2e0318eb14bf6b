"""Draws the speedups that compare.py has written as JSON, with a panel for each suite."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

TITLES = {"six": "f32 on Zen 3, against the fastest of\nPyTorch, torch.compile and JAX",
          "other": "f32 on Zen 3, other kinds of model,\nagainst PyTorch eager",
          "bf16": "bf16 autocast on Zen 5,\nagainst PyTorch's"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a folder with SUITE.json for each suite")
    parser.add_argument("chart", type=Path)
    args = parser.parse_args()

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ebb", "font.size": 10})
    figure, panels = plt.subplots(1, len(TITLES), figsize=(10, 3.2), layout="constrained", sharex=True)
    for axes, (suite, title) in zip(panels, TITLES.items()):
        table = json.loads((args.results / f"{suite}.json").read_text())
        bars = axes.barh([name.removesuffix("-bf16") for name in table],
                         [row["speedup"]["captured"] for row in table.values()], 0.6, color="#14607a")
        axes.bar_label(bars, fmt="%.1f×", padding=3)
        axes.axvline(1, color="#9cc5d3", linewidth=1, linestyle=":")
        axes.set_title(title, fontsize=10)
        axes.margins(x=0.15)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Captured training steps that Ebb takes while the peer takes one", fontsize=10)
    figure.savefig(args.chart, metadata={"Date": None} if args.chart.suffix == ".svg" else None)


if __name__ == "__main__":
    main()
