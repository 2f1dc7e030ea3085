import os
import re
import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import neurocomp as nc
from support import changed, random_spikes

NAME = "<script>throw 1</script>$\\bad$"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def report():
    """One that fails, with learning."""
    rng, circuit = np.random.default_rng(0), nc.Circuit()
    first = circuit.population(NAME, 16, nc.neurons.leaky(0.9, 2.0))
    rule, x = nc.rules.stdp(0.004, 0.004, bounds=(0, 0.2)), random_spikes(0, 100, 12, 36, 0.1)
    circuit.connect(
        circuit.input("x", 36), first, rng.uniform(0, 0.2, (16, 36)), name="<b>", rule=rule
    )
    last = circuit.population("w" * 200, 4, nc.neurons.leaky())
    circuit.connect(first, last, rng.normal(0.1, 0.3, (4, 16)))
    program = nc.compile(circuit.build(), changed(layers={NAME: {"weight_bits": 2}}), x)
    return nc.validate(program, x, np.arange(12) % 4, learn=True)


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not installed")
def test_the_page_in_a_browser(report, tmp_path):
    from playwright.sync_api import sync_playwright

    report.write_html(path := tmp_path / "report.html")
    with sync_playwright() as playwright:
        page, errors, requests = (
            playwright.chromium.launch(executable_path=CHROMIUM).new_page(),
            [],
            [],
        )
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        for width in (1366, 360):
            page.set_viewport_size({"width": width, "height": 740})
            page.goto(path.as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            sizes = page.evaluate("[...document.images].map(i => [i.naturalWidth, i.width])")
            # At half its pixels, a plot's 10-point text is still 10 pixels high.
            assert len(sizes) > 15 and all(0 < own <= 2 * shown for own, shown in sizes)
            assert page.locator(".finding").first.bounding_box()["y"] < 740
        assert page.locator("h1").inner_text() == "Validation failed"
        assert (
            NAME in page.inner_text("body") and "<b>" in page.locator(".finding").first.inner_text()
        )
        assert page.locator("script, b").count() == 0
    assert not errors and set(requests) == {path.as_uri()}


def test_every_plot_is_a_figure_and_a_notebook_gets_the_page(report):
    figures, cell = report.figures(), report._repr_html_()
    assert all(isinstance(figure, Figure) for figure in figures.values())
    assert {
        "Network",
        "Cores",
        "Energy",
        "<b>: STDP window",
        "<b>: learned receptive fields",
    } < set(figures)
    assert cell.count("<img") == len(figures) and "<script" not in cell and "<body" not in cell
    assert report.provenance["hashes"]["program"] in cell


def test_a_page_with_nothing_to_show(program, spikes, tmp_path):
    nc.validate(program, 0 * spikes[:1, :1], learn=True).write_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Validation inconclusive" in page
    assert set(re.findall(r'(?:src|href)="(\w*)', page)) == {"data"}


def test_the_page_of_100_000_neurons_is_small(tmp_path):
    rng, circuit, size = np.random.default_rng(0), nc.Circuit(), 10_000
    last = circuit.input("x", size)
    for number in range(10):
        layer = circuit.population(f"layer {number}", size, nc.neurons.leaky(0.8))
        bands = sparse.diags_array(
            list(rng.uniform(0, 0.7, (4, size))), offsets=[0, 1, 2, 3], shape=(size, size + 3)
        )
        circuit.connect(last, last := layer, bands.tocsr()[:, :size])
    x = random_spikes(0, 100, 1, size)
    nc.validate(nc.compile(circuit.build()), x, explain=False).write_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 5e6
