"""Comments a second: two peers, our engine alone, and our worker end to end, in one run."""

import time
from collections.abc import Sequence
from pathlib import Path

import typer

from benchmarks.peers import plain_pipeline, rate, tuned_peer
from benchmarks.rig import distinct_texts, hardware, running_rig, wait_for
from inference.checkpoint import STARTER
from inference.scorer import load_scorer
from xbertd.display import show_table

_BATCH = 1024


def engine_rate(texts: Sequence[str]) -> float:
    scorer = load_scorer(STARTER, "cpu")
    return rate(
        lambda some: [scorer.assess(some[at : at + _BATCH]) for at in range(0, len(some), _BATCH)], texts
    )


def worker_rate(texts: Sequence[str]) -> float:
    """From the first comment's send to the last offset's commit. The worker is warm and idle before."""
    with running_rig() as rig:
        rig.worker(device="cpu").wait_until_ready()
        started = time.perf_counter()
        rig.send(texts, len(texts))
        wait_for(lambda: rig.committed() == len(texts), 1800, every=0.2)
        seconds = time.perf_counter() - started
        if len({message.key() for message in rig.read(rig.settings.moderation_topic)}) != len(texts):
            raise RuntimeError("some comments have no verdict")
    return len(texts) / seconds


def main(files: list[Path], plain_texts: int = 400, peer_texts: int = 8000) -> None:
    """FILES hold real comments. The slow peers get a random sample of them."""
    texts = distinct_texts(files)
    worker, engine = worker_rate(texts), engine_rate(texts)
    run_peer, setting = tuned_peer(texts)
    peer = rate(run_peer, texts[:peer_texts])
    plain = rate(plain_pipeline(), texts[:plain_texts])
    rows = [
        ("(a) transformers pipeline, XLM-R base", len(texts[:plain_texts]), plain),
        (f"(b) tuned peer, XLM-R base, model only ({setting})", len(texts[:peer_texts]), peer),
        ("(c) xbertd's engine, starter, model only", len(texts), engine),
        ("(d) xbertd worker, starter, with Kafka and Postgres", len(texts), worker),
    ]
    table = ((name, count, round(speed), f"{speed / peer:.2f}×") for name, count, speed in rows)
    show_table(hardware(), ["", "texts", "a second", "against (b)"], table)


if __name__ == "__main__":
    typer.run(main)
