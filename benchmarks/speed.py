"""Run the speed benchmarks, and write docs/speed.md from what they measure."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import jinja2
import typer
from matplotlib.figure import Figure

from benchmarks import breakdown, engines, http_api, interfaces, large_table, stream
from benchmarks.rig import Figures, distinct_texts, hardware
from xbertd.display import notices

_DOCS = Path(__file__).parents[1] / "docs"


def _plot(figures: Figures) -> None:
    points = [figures["lone"], *figures["loads"].values()]
    figure = Figure((6.5, 3.2), layout="constrained")
    axes = figure.subplots()
    for name in ("p99", "p50"):
        axes.plot([each["a_second"] for each in points], [each[name] for each in points], "o-", label=name)
    axes.set(xlabel="Comments a second", ylabel="Produce to verdict, ms", ylim=0, xlim=0)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(_DOCS / "latency.png", dpi=110, metadata={"Software": None})


def main(
    data: Path,
    part: Annotated[list[str] | None, typer.Option(help="Measure only these again.")] = None,
    work_dir: Path = Path("build/speed"),
) -> None:
    """DATA is the folder of data sets. Nothing else should be running."""
    texts = distinct_texts(sorted((data / "vihsd").glob("*.csv")))
    parts: dict[str, Callable[[], Figures]] = {
        "stream": lambda: stream.measure(texts),
        "breakdown": lambda: breakdown.measure(texts),
        "engines": lambda: engines.measure(texts),
        "http": lambda: http_api.measure(texts),
        "interfaces": lambda: interfaces.measure(data),
        "table": lambda: large_table.measure(texts),
    }
    work_dir.mkdir(parents=True, exist_ok=True)
    for name in part or parts:
        notices.print(f"Measuring {name}")
        (work_dir / f"{name}.json").write_text(json.dumps(parts[name](), indent=2))
    if missing := [name for name in parts if not (work_dir / f"{name}.json").exists()]:
        notices.print(f"The page also needs {', '.join(missing)}")
        return
    figures = {name: json.loads((work_dir / f"{name}.json").read_text()) for name in parts}
    templates = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters.update(whole="{:,.0f}".format, tenths="{:,.1f}".format, up=math.ceil)
    page = templates.from_string(Path(__file__).with_name("speed.md.jinja").read_text("utf-8"))
    (_DOCS / "speed.md").write_text(page.render(hardware=hardware(), **figures), "utf-8")
    _plot(figures["stream"])
    notices.print(f"Wrote {_DOCS / 'speed.md'}")


if __name__ == "__main__":
    typer.run(main)
