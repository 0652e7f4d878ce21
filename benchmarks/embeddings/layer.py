"""One layer of width 128, forward and backward, beside HGTConv, on a synthetic graph of PheKG's size.

    python -m benchmarks.embeddings.layer [--device cuda]

Each measurement has a process of its own, so that one's memory is not charged to the next.
"""

import argparse
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from phenorisk.embeddings.hgt import HGTLayer, Wiring

# PheKG's vocabularies, phecodes first. Every edge has a phecode at one end, as nearly all of PheKG's do.
SIZES = [1_761, 38_553, 15_202, 8_063, 2_119, 952, 474]
EDGES = 1_315_610
WIDTH, HEADS, REPEATS = 128, 4, 3


def synthetic_arcs() -> torch.Tensor:
    random, nodes = np.random.default_rng(0), sum(SIZES)
    shares = [random.lognormal(size=count) for count in (SIZES[0], nodes - SIZES[0])]
    phecode, other = (random.choice(len(share), 2 * EDGES, p=share / share.sum()) for share in shares)
    pairs = random.permutation(np.unique(phecode * nodes + other + SIZES[0]))[:EDGES]
    ends = torch.as_tensor(np.stack([pairs // nodes, pairs % nodes]))
    return torch.cat([ends, ends.flip(0)], dim=1)


def resident_mb(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def prepared(implementation: str, sizes: list[int], device: str):
    """A function that runs the layer. Each implementation's own form of the graph is made beforehand."""
    source, target = synthetic_arcs().to(device)
    node_type = torch.repeat_interleave(torch.tensor(sizes, device=device))
    x = torch.randn(sum(sizes), WIDTH, device=device, requires_grad=True)
    if implementation == "phenorisk":
        kinds, edge_type = torch.unique(
            node_type[source] * len(sizes) + node_type[target], return_inverse=True
        )
        layer = HGTLayer(WIDTH, WIDTH, HEADS, len(sizes), (kinds // len(sizes)).tolist()).to(device)
        wiring = Wiring.of(source, target, edge_type, sizes)
        return lambda: layer(x, wiring)
    from torch_geometric.data import Data
    from torch_geometric.nn import HGTConv

    edge_type = torch.unique(node_type[source] * len(sizes) + node_type[target], return_inverse=True)[1]
    data = Data(x=x.detach(), edge_index=torch.stack([source, target])).to_heterogeneous(node_type, edge_type)
    conv = HGTConv(WIDTH, WIDTH, data.metadata(), HEADS).to(device)
    features = {name: rows.requires_grad_() for name, rows in data.x_dict.items()}
    return lambda: torch.cat(list(conv(features, data.edge_index_dict).values()))


def measure(implementation: str, sizes: list[int], device: str) -> tuple[float, float, float]:
    """Median seconds, megabytes added by the passes, and megabytes of the whole process at its peak."""
    run, times = prepared(implementation, sizes, device), []
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_mb("VmRSS")
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        run().square().mean().backward()
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - start)
    if device == "cuda":
        return statistics.median(times[1:]), *2 * [torch.cuda.max_memory_allocated() / 2**20]
    return statistics.median(times[1:]), resident_mb("VmHWM") - before, resident_mb("VmHWM")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print(f"{sum(SIZES):,} nodes, {EDGES:,} edges both ways, float32, {torch.get_num_threads()} threads")
    for sizes in ([sum(SIZES)], SIZES):
        figures = {}
        for implementation in ("HGTConv", "phenorisk"):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                figures[implementation] = pool.submit(measure, implementation, sizes, device).result()
            line = "{} node types  {:10} {:7.3f} s  +{:6.0f} MB  peak {:6.0f} MB"
            print(line.format(len(sizes), implementation, *figures[implementation]))
        print("  ratios: time {:.1f}, added memory {:.1f}, peak {:.1f}".format(*np.divide(*figures.values())))


if __name__ == "__main__":
    main()
