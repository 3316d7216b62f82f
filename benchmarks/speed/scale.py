"""Memory with a large model, and with many members."""

import shutil

from measure import HERE, devnet, heading, judged, row

MODEL_BYTES = 4 * 100_064_002


def run(scratch, seeds):
    heading("Scale", "A round", "Whole process", "Peak memory", "Target")
    for peers, secure in ((4, True), (4, False), (6, False)):
        options = ("--task", HERE / "tasks" / "large", "--peers", peers, "--workers", peers)
        options += ("--rounds", 2, "--seed", seeds[0])
        one = devnet(scratch / "large", *options, secure=secure, memory=True)
        shutil.rmtree(scratch / "large")
        times = one.largest_child / MODEL_BYTES
        memory = judged(
            f"{one.largest_child / 1e9:.2f} GB a peer, {times:.1f}× the model", times < 6
        )
        row(f"100M parameters, {peers} peers" + ", secure" * secure, *spent(one), memory, "6×")
    options = ("--task", "fashion-mnist", "--peers", 1000, "--set", "trainers=100")
    one = devnet(scratch / "many", *options, "--rounds", 3, "--seed", seeds[0], memory=True)
    memory = judged(f"{one.memory / 1e9:.1f} GB in all", one.memory < 8e9)
    row("1,000 peers, 100 training a round", *spent(one), memory, "8 GB")


def spent(one):
    return f"{one.steady:.0f} s", f"{one.seconds:.0f} s for {len(one.times)} rounds"
