"""The capacity that each policy needs, over peak demand, on the shipped and the outside traces."""

import re
import statistics
from pathlib import Path

from measure import BINARY, ROOT, measure, outside_files, print_heading, print_row

POLICIES = [
    policy["name"] for policy in measure(BINARY, "list", "policies", "--json").json()["policies"]
]
SHIPPED = ["*.jsonl", "growth/*.jsonl*", "recorded/*.jsonl*"]
OUTSIDE = ["xplane/*", "xprof_json/*", "torch_snapshot/*", "chrome_trace/torch_*", "minimalloc/*_*"]


def needs(trace: Path) -> list[float | None]:
    """Each policy's, and then the offline plan's."""
    result = measure(BINARY, "compare", trace, "--json").json()
    by_name = {policy["name"]: policy["required_capacity"] for policy in result["policies"]}
    capacities = [*(by_name[name] for name in POLICIES), result["offline_capacity"]]
    return [capacity and capacity / result["peak_demand"] for capacity in capacities]


def show(label: str, ratios: list[float | None]) -> None:
    ours, theirs = (ratios[POLICIES.index(name)] or 0 for name in ("cushion", "tpu"))
    percent = 100 * (ours / theirs - 1)
    change = "same" if abs(percent) < 0.005 else f"{percent:+.2f}%"
    print_row(label, *(f"{ratio:.3f}" if ratio else "none" for ratio in ratios), change)


if __name__ == "__main__":
    print_heading("trace", *POLICIES, "offline", "cushion against tpu")
    shipped = [path for pattern in SHIPPED for path in sorted((ROOT / "traces").glob(pattern))]
    for path in shipped + outside_files(*OUTSIDE):
        show(re.split(r"\.(?!\d)", path.name)[0], needs(path))
    if small := outside_files("minimalloc/?.*.csv"):
        columns = zip(*map(needs, small), strict=True)
        show("MiniMalloc A to K", [statistics.geometric_mean(filter(None, c)) for c in columns])
