import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.commands import run

ROOT = Path(__file__).parents[1]


def test_the_wheel_alone_runs_the_demo_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    [wheel] = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    where = {"variables": {"PYTHONPATH": str(tmp_path / "site")}, "cwd": tmp_path}
    assert str(tmp_path) in run(program=["-c", "import inference; print(inference.__file__)"], **where).stdout
    assert "16 rows in Postgres" in run("demo", "--kafka", "memory", **where).stdout
