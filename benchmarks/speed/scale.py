"""Memory with a large model."""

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


def spent(one):
    return f"{one.steady:.0f} s", f"{one.seconds:.0f} s for {len(one.times)} rounds"
