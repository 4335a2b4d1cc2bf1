"""Settings for a Python process that works in batches, on several threads."""

import gc
import sys


def tune_for_batches() -> None:
    # A batch makes thousands of objects that live briefly and form no cycle.
    gc.freeze()
    gc.set_threshold(50_000)
    # A thread back from the engine, Postgres or Kafka would otherwise wait 5 ms for its turn.
    sys.setswitchinterval(0.001)
