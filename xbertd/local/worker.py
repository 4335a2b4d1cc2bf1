"""`xbertd worker` as a child process."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Self

from schemas.errors import XbertdError

_READY_SECONDS = 120


class LocalWorker:
    def __init__(
        self, log_file: Path, variables: Mapping[str, str], program: Sequence[str] = ("-m", "xbertd")
    ) -> None:
        """`variables` are its only XBERTD_ ones, so that it can't reach another Kafka or Postgres."""
        inherited = {
            name: value for name, value in os.environ.items() if not name.upper().startswith("XBERTD_")
        }
        self._log_file = log_file
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", *program, "worker"],
                env={**inherited, "XBERTD_METRICS_PORT": "0", **variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def log(self) -> str:
        return self._log_file.read_text("utf-8", "replace")

    def check(self) -> None:
        if self.process.poll() is not None:
            errors = [json.loads(found) for found in re.findall(r'"error": ("(?:[^"\\]|\\.)*")', self.log())]
            raise XbertdError(f"The worker stopped: {errors[-1] if errors else self.log()[-1500:]}")

    def get(self, path: str) -> tuple[int, str]:
        """The status and body of one of its endpoints. The status is 0 until it listens."""
        port = re.search(r'"metrics_port": (\d+)', self.log())
        if port is None:
            return 0, ""
        connection = HTTPConnection("127.0.0.1", int(port[1]), timeout=10)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except ConnectionError:
            return 0, ""
        finally:
            connection.close()

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _READY_SECONDS
        while (answer := self.get("/readyz"))[0] != 200:
            self.check()
            if time.monotonic() > deadline:
                raise XbertdError(f"The worker is not ready: {answer[1]}")
            time.sleep(0.05)

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(15)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()
