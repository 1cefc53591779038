"""Times a sweep of Llama-3-8B over 256 batch sizes on all 7 devices."""

from measure import BINARY, measure, print_heading, print_row

BATCHES, DEVICES = 256, 7
RUNS = {
    "one device": "",
    # A replay stops at its failure, so this is the slower case.
    "sharded": "--devices 64 --sharding sharded --remat on --sequence 64",
}

if __name__ == "__main__":
    print_heading("run", "rows", "rows that fit", "time")
    for label, options in RUNS.items():
        command = f"sweep llama-3-8b --batch 1..{BATCHES} --device all --json {options}"
        cost = measure(BINARY, *command.split())
        rows = cost.json()["rows"]
        if len(rows) != BATCHES * DEVICES:
            raise SystemExit(f"{label}: {len(rows)} rows")
        print_row(label, len(rows), sum(row["fits"] for row in rows), f"{cost.seconds:.2f} s")
