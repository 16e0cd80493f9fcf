# SPDX-License-Identifier: GPL-2.0-or-later
"""The benchmark's table and plots."""

import matplotlib
from matplotlib.figure import Figure

TARGETS = {
    "fabric_bw_vs_ring": 0.9,
    "fabric_bw_vs_ucx": 1.15,
    "fabric_once_bw_vs_ucx": 1.25,
    "fabric_lat_vs_ucx": 0.55,
    "fabric_rate_vs_ucx": 0.6,
    "extended_lat_vs_ucx": 0.7,
    "extended_rate_vs_ucx": 1.0,
    "kvm_rate_extended_vs_stock": 4,
    "server_lat_vs_rxe": 4,
    "server_extended_lat_vs_rxe": 8,
    "loopback_bw_vs_memcpy": 0.85,
    "roce_bw_vs_socket": 0.85,
    "rate_10k_qps_vs_10": 0.67,
    "rate_2_threads_vs_1": 1.6,
    "empty_poll_255_vs_1": 0.8,
    "lat_beside_bulk_vs_alone": 0.2,
    "verbs_bw_vs_host": 0.95,
    "guest_netdev_bw_vs_rxe": 40,
    "guest_netdev_lat_vs_rxe": 5,
    "guest_fabric_bw_vs_rxe": 300,
    "guest_fabric_lat_vs_rxe": 30,
    "server_polled_bw_vs_builtin": 0.9,
    "tap_bw_vs_bare": 0.6,
    "tap_lat_vs_stream": 0.33,
    "dgram_lat_vs_stream": 0.33,
    **{f"loss_{percent}_{pair}_{work}": share
       for percent, share in (("0_1", 0.8), ("1", 0.35))
       for pair in ("device", "to_rxe")
       for work in ("single", "write", "read")},
    "short_queue_least_vs_most": 0.5,
    "long_queue_least_vs_most": 0.5,
    "verbs_lat_vs_qemu_7_2": 1,
    "verbs_register_vs_qemu_7_2": 1,
    "downtime_vs_allowed": 1,
}
# By the start of the figure's last word.
UNITS = {"bandwidth": (1e-9, "GB/s"), "latency": (1e6, "us"),
         "rate": (1e-6, "M/s"), "empty_poll": (1e9, "ns"),
         "register": (1e3, "ms"), "bytes": (1, "B"),
         "downtime": (1e3, "ms"), "share": (100, "%"),
         "answer": (1e3, "ms"), "instructions": (1, ""), "exits": (1, "")}


def unit_of(name):
    return next(unit for start, unit in UNITS.items()
                if name.rpartition(".")[2].startswith(start))


def print_table(summary):
    print(f"{'Figure':52}{'median':>10}")
    for name, value in sorted(summary["figures"].items()):
        scale, unit = unit_of(name)
        print(f"{name:52}{value * scale:10.4g} {unit}")
    print(f"\n{'Ratio (higher is better)':34}{'median':>8}{'lowest':>8}"
          f"{'highest':>8}{'target':>8}")
    for name, value in summary["ratios"].items():
        values, target = summary["ratio_samples"][name], TARGETS.get(name, "")
        print(f"{name:34}{value:8.3g}{min(values):8.3g}{max(values):8.3g}"
              f"{target:8}{'  missed' if target and value < target else ''}")


def size_label(size):
    return next(f"{size // unit} {name}" for unit, name in
                ((2**20, "MiB"), (2**10, "KiB"), (1, "B")) if size >= unit)


def plot_sizes(axes, name, lines):
    scale, unit = unit_of(name)
    for label, points in lines.items():
        axes.loglog(list(points), [y * scale for y in points.values()],
                    marker="o", label=label)
        axes.set_xticks(list(points), map(size_label, points))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="SEND size", ylabel=f"{name.capitalize()}, {unit}")


def plot_losses(axes, _, lines):
    for label, points in lines.items():
        axes.plot([100 * loss for loss in points], list(points.values()),
                  marker="o", label=label)
    axes.set(xlabel="Loss each way, %", ylabel="Share of the lossless rate",
             ylim=0)


def draw(curves, folder):
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "0"})
    for name, lines in curves.items():
        figure = Figure(figsize=(6.4, 3.6), layout="tight")
        axes = figure.subplots()
        plot = plot_losses if name.startswith("loss") else plot_sizes
        plot(axes, name, lines)
        axes.grid(alpha=0.3)
        axes.legend()
        figure.savefig(folder / f"{name}.svg",
                       metadata=dict.fromkeys(["Date", "Creator", "Format",
                                               "Type"]))
