"""What `make bench` makes of its samples. These are made up: nothing is measured here."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from benchmarks.rows import ROWS
from tests.support import ROOT

MIB = 1 << 20
SAMPLES = {
    "new_session": {
        "capd": {"": [0.010] * 197 + [0.030, 0.5, 0.9]},
        "hud": {"": [2.0, 2.5, 1.5]},
        "floor": {"": [0.007]},
    },
    "episodes": {"capd": {"": [40, 30, 50]}, "hud": {"": [0.5], "tuned": [1]}},
    "true": {"capd": {"": [0.002]}, "cua": {"": [0.001]}, "swe-rex": {}},
    "step": {"dm-env-rpc": {"": [0.0005]}, "capd": {}},
    "step_with_frames": {
        "capd": {"": [0.001], "TCP alone": [0.003], "from its launcher": [0.0001]},
        "dm-env-rpc": {"": [0.005]},
        "hud": {"": [0.040], "patched": [0.004]},
        "floor": {"": [0.0012]},
    },
    "upload_memory": {"capd": {"": [31 * MIB], "at a tenth": [20 * MIB]}},
    "many_files": {"capd": {"": [0.0011], "at a tenth": [0.001]}},
    "arm_step": {"capd": {"": [0.0012], "bare physics": [0.0003]}},
    "stop_to_hold": {"capd": {"": [0.003, 0.004, 0.041]}},
}


def bench(*args, **options):
    command = [sys.executable, "-m", "benchmarks", *map(str, args)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def rewrite(folder, results):
    (folder / "images").mkdir()
    page, samples = folder / "performance.md", folder / "samples.json"
    page.write_text((ROOT / "docs" / "performance.md").read_text())
    samples.write_text(json.dumps({"machine": "On no machine.", "results": results}))
    return bench("--rewrite", "--samples", samples, "--page", page)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    result = rewrite(folder, {key: {} for key in ROWS} | SAMPLES)
    assert result.returncode == 0, result.stderr
    return folder


@pytest.mark.parametrize(
    "cells",
    [
        "10.0 ms | hud 2,000 ms | 7.00 ms | at most 1/100 of hud | 1/200: met",
        "40.0 a second | hud 1.00 a second |  | at least 50 times hud | 40 times: **missed**",
        "2.00 ms | cua 1.00 ms |  | no more than swe-rex | not compared",
        "Robot step, state only | failed",
        "1.00 ms | hud 4.00 ms | 1.20 ms | at most 1/3 of the best peer | 1/4: met",
        "The same, TCP alone | 3.00 ms |  |  | not judged | 0.75 times",
        "Idle server | not measured",
        "31.0 MiB | 20.0 MiB | at most 10 MiB more than that | 11.0 MiB more: **missed**",
        "1.10 ms | 1.00 ms | at most 1.2 times as much | 1.1 times: met",
        "at most 2 times dm-env-rpc, plus the physics | 1.8 times: met",
        "4.00 ms | within 40 ms | 41.0 ms: **missed**",
        "capd | 10.0 ms | 30.0 ms | 200",
        "hud | 2,000 ms | worst: 2,500 ms | 3",
        "capd | 40.0 a second | worst: 30.0 a second | 3",
        "swe-rex | failed",
    ],
)
def test_the_page_gives_each_figure_and_verdict(written, cells):
    assert f"| {cells} |" in (written / "performance.md").read_text()


def test_the_chart_draws_each_peer_at_its_best_and_to_scale(written):
    chart = ElementTree.parse(written / "images" / "performance.svg")
    (frames,) = [g for g in chart.iterfind("{*}g") if "two frames" in g.findtext("{*}text")]
    widths = [float(bar.get("width")) for bar in frames.iterfind("{*}rect")]
    assert [width / widths[0] for width in widths] == pytest.approx([1, 3, 4, 5, 1.2], rel=0.01)


def test_a_part_of_a_run_does_not_replace_the_page(tmp_path):
    result = rewrite(tmp_path, SAMPLES)
    assert (result.returncode, "lacks the rows parallel_episodes," in result.stderr) == (1, True)
    assert "On no machine." not in (tmp_path / "performance.md").read_text()


def test_a_product_that_cannot_run_does_not_end_the_run():
    result = bench("--only", "new_session,true", "--products", "hud,floor", env={"PATH": "/none"})
    assert result.returncode == 1
    assert "hud needs bwrap" in result.stderr
    assert "--only new_session,true" in result.stderr
    assert result.stdout.count("| failed |") == 4
