"""The report is true to asv's results, and the selections name things that exist."""

import importlib
import inspect
import itertools
import json
import pkgutil
import re
import shutil

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import skmlx
from asv_bench import front_page, report
from asv_bench.benchmarks import common, headline
from asv_bench.survey import cells
from asv_bench.survey.report import report as survey_report
from asv_bench.survey.subjects import SUBJECTS
from tests.support import ROOT

NAN = float("nan")
KMEANS = [["'small'", "'overlapping_8'"], ["'skmlx'", "'sklearn'", "'faiss'"]]
RESULTS = {
    "kmeans.KMeansFit.time_fit": [[0.002, 0.004, 0.001998, 0.1, 1.25, None], KMEANS],
    "kmeans.KMeansFit.track_quality": [[-5.0, -6.0, -7.0, -1.5, -2.5, NAN], KMEANS],
    "kmeans.KMeansFit.track_memory": [[NAN, NAN, NAN, 3e6, 1.2e9, NAN], KMEANS],
    "trees.TreeFit.time_fit": [[NAN, 1.0], [["'tree/adult'"], ["'skmlx'", "'sklearn'"]]],
    headline.WARM_START: [[2.0, 1.5], [["'text'"], ["'skmlx'", "'sklearn'"]]],
    headline.COLD_START: [[9.0], [["'text'"], ["'skmlx'"]]],
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "box").mkdir()
    run = {
        "commit_hash": "abcdef0123",
        "params": {"num_cpu": "4", "cpu": "Chip", "arch": "x86_64"},
        "result_columns": ["result", "params", "version"],
        "results": RESULTS,
    }
    (tmp_path / "box" / "abcdef01-env.json").write_text(json.dumps(run))
    (tmp_path / "box" / "machine.json").write_text("{}")
    shutil.copy(ROOT / "docs" / "performance.md", tmp_path)
    return tmp_path


def test_the_report_gives_wins_losses_and_holes(folder):
    report.write(folder, folder)
    page = (folder / "performance.md").read_text(encoding="utf-8")
    assert "| k-means, 500k x 16 | 100 ms | 1.25 s, scikit-learn | 12 | -1.5; -2.5 | 3; 1,200 |" in page
    assert "| k-means, 1,000 x 10 | 2 ms | 2 ms, faiss | **0.99, a loss** | -5; -7 |  |" in page
    assert "skmlx loses 1 of these 2 cases" in page
    assert re.search("Not measured: .*Decision tree, Adult", page)
    assert "| text | 9.0 | 2.0 | 1.5 |" in page
    chart = (folder / "speed.svg").read_text(encoding="utf-8")
    assert all(part in chart for part in ("0.99x faiss", "12x scikit-learn", report.LOSS, report.WIN))


def test_the_report_changes_nothing_else_and_repeats_exactly(folder):
    page, chart = folder / "performance.md", folder / "speed.svg"
    prose = report.GENERATED.split(page.read_text(encoding="utf-8"))
    report.write(folder, folder)
    first = page.read_bytes(), chart.read_bytes()
    report.write(folder, folder)
    assert (page.read_bytes(), chart.read_bytes()) == first
    assert report.GENERATED.split(page.read_text(encoding="utf-8")) == prose


def test_a_family_page_gets_the_cases_that_the_headline_table_lacks(folder):
    blocks = [
        f"<!-- results of {name} -->\nold\n<!-- end of results -->" for name in ("a.Fit a.Use", "kmeans.KMeansFit")
    ]
    (page := folder / "family.md").write_text("\nprose\n".join(blocks))
    run, cases = report.latest_run(folder), [["'one'", "'two'"], ["'skmlx'", "'faiss'", "'scipy'"]]
    run["results"] |= {
        "a.Fit.time_fit": [[1.0, 5.0, 3.0, 2.0, NAN, NAN], cases],
        "a.Fit.track_quality": [[0.5, 0.6, 0.7, 0.8, NAN, NAN], cases],
        "a.Use.time_one_row": [[4e-6, 2e-6, 3e-6, NAN, NAN, NAN], cases],
    }
    report.write_families(run, report.values(run), folder)
    text = page.read_text(encoding="utf-8")
    assert "| Case | Fit | One row |" in text
    assert "| `one` | 1 s, 3.0x SciPy | 4 µs, **0.50x faiss, a loss** | 0.5; 0.7 |\n| `two` | 2 s |  |  |" in text
    assert text.endswith(f"\nprose\n{blocks[1]}")


def test_the_pages_name_benchmarks_that_exist():
    pages = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    names = " ".join(block[2] for block in report.OF_CLASSES.finditer(pages)).split()
    assert names
    assert all(pkgutil.resolve_name(f"asv_bench.benchmarks.{name}").params for name in names)


def test_the_front_page_marks_losses_and_keeps_names_as_text(folder):
    run = report.latest_run(folder)
    run["results"]["odd.Odd.time_fit"] = [[1.0], [["'<b>'"], ["'skmlx'"]]]
    page = front_page.page(run)
    assert all(part in page for part in ('"loss">0.99x', '"win">12x', "1,200 MB", "&lt;b&gt;"))
    assert "<b>" not in page


def test_the_report_asks_for_a_run_if_there_is_none(tmp_path):
    with pytest.raises(SystemExit, match="make bench-headline"):
        report.write(tmp_path, tmp_path)


@pytest.mark.parametrize("entry", headline.HEADLINES, ids=lambda entry: entry.label)
def test_a_headline_selects_skmlx_and_each_peer(entry):
    for name in (entry.benchmark, *entry.tracks()):
        path, _, method = name.rpartition(".")
        benchmark = pkgutil.resolve_name(f"asv_bench.benchmarks.{path}")
        assert hasattr(benchmark, method)
        selected = {
            library
            for case, library in itertools.product(*benchmark.params)
            if case == entry.case and re.search(headline.pattern(), f"{name}({case!r}, {library!r})")
        }
        assert selected == {"skmlx", *entry.peers.split()}
        assert not {(entry.case, library) for library in selected} & set(getattr(benchmark, "skip_params", ()))


def test_the_survey_has_every_public_estimator_and_function():
    packages = [each.name for each in pkgutil.walk_packages(skmlx.__path__, "skmlx.") if "._" not in each.name]
    modules = [importlib.import_module(name) for name in packages if name != "skmlx.dask"]
    public = {name: getattr(module, name) for module in modules for name in getattr(module, "__all__", ())}
    assert {name for name, each in public.items() if inspect.isfunction(each) or hasattr(each, "fit")} == set(SUBJECTS)
    assert all(list(cells.plan(name)) for name in SUBJECTS)


class Counted(common.Fit, common.Predict):
    shared_models, fits = ["case"], []

    @staticmethod
    def load(case):
        return common.hold_out(np.arange(2000.0)[:, None], np.arange(2000.0))

    def make(self, case, library):
        self.fits.append(LinearRegression())
        return self.fits[-1]


def call_as_asv_does(name):
    method = getattr(benchmark := Counted(), name)
    benchmark.setup("case", "peer")
    method.setup("case", "peer")
    result = method("case", "peer")
    if method.teardown:
        method.teardown("case", "peer")
    return result


def test_one_timed_fit_serves_memory_quality_and_prediction(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Counted().setup_cache()
    results = {name: call_as_asv_does(name) for name in ("time_fit", "time_batch", "track_memory", "track_quality")}
    assert len(Counted.fits) == 2  # the warm-up and the timed fit
    assert results["track_quality"] == pytest.approx(1)


def test_the_survey_puts_the_worst_ratio_first():
    seconds = {"fit": {"skmlx": 1, "sklearn": 8, "skglm": 2}, "predict": {"skmlx": 4, "sklearn": 1}}
    records = [
        {"row": str(cells.Cell("Lasso", way)), "library": library, "seconds": time}
        for way, times in seconds.items()
        for library, time in times.items()
    ]
    assert [line.split()[0] for line in survey_report(records).splitlines()[1:]] == ["0.25", "2.00"]
