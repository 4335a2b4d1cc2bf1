"""The real worker, with one fault planted at one step. FAULT is step:action:which call."""

import asyncio
import inspect
import itertools
import os
import signal
import time

from inference.live_model import LiveModel
from inference.model_process import ModelProcess
from schemas.errors import ModelError
from streaming import pipeline
from streaming.faust_driver import CommentStream
from xbertd.cli import main

STEPS = {
    "parse": (pipeline.Pipeline, "_parse"),
    "score": (LiveModel, "judge"),
    "model": (ModelProcess, "assess"),
    "insert": (pipeline, "save_verdicts"),
    "store": (pipeline.Pipeline, "_store"),
    "publish": (CommentStream, "publish"),
}
step, action, which = os.environ["FAULT"].split(":")
calls = itertools.count(1)


def strike():
    if next(calls) < int(which):
        return
    if action == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if action == "hang":
        time.sleep(3600)
    if action == "fail":
        raise ModelError("the device is gone")
    raise ValueError("an error that quotes a comment: bình luận số 1")


def plant(owner, name):
    """The fault strikes when the step has done its work."""
    original = getattr(owner, name)

    def blocking(*arguments):
        result = original(*arguments)
        strike()
        return result

    async def awaiting(*arguments):
        await original(*arguments)
        strike()

    setattr(owner, name, awaiting if inspect.iscoroutinefunction(original) else blocking)


def plant_within_publish():
    original = CommentStream.publish

    async def publish(self, messages):
        messages = list(messages)
        await original(self, messages[: len(messages) // 2])
        await asyncio.sleep(1)
        strike()
        await original(self, messages[len(messages) // 2 :])

    CommentStream.publish = publish


if step == "half-publish":
    plant_within_publish()
else:
    plant(*STEPS[step])
main()
