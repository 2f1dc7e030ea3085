import json
import re
from dataclasses import replace

import numpy as np
import pytest
import snntorch as snn
import torch
from torch import nn

import neurocomp as nc
from neurocomp.validation import compare
from support import one_layer, random_spikes


def with_first(program, **changes):
    return replace(
        program, synapses=(replace(program.synapses[0], **changes), *program.synapses[1:])
    )


def test_a_healthy_program_passes(program, spikes):
    labels = nc.run(program.network, spikes).output.sum(0).argmax(1)
    report = nc.validate(program, spikes, labels)
    assert report.passed and report.task.float_accuracy == 1
    assert json.loads(json.dumps(report.to_dict()))["verdict"] == "passed"
    assert nc.validate(program, spikes, learn=True).passed


def test_wrong_weights_fail(program, spikes):
    labels = nc.run(program.network, spikes).output.sum(0).argmax(1)
    weakened = with_first(program, mantissas=program.synapses[0].mantissas[::-1] // 2)
    report = nc.validate(weakened, spikes, labels)
    assert report.verdict == "failed"
    assert "accuracy drops" in report.reasons[0] and "lif1: spike counts" in report.reasons[1]
    assert nc.validate(weakened, spikes, tolerances=nc.Tolerances(activity=1)).passed


def test_a_wrong_rule_fails_only_with_learning(program, spikes):
    rule = program.synapses[0].rule
    negated = replace(rule, terms=tuple(replace(t, mantissa=-t.mantissa) for t in rule.terms))
    reversed_rule = with_first(program, rule=negated)
    assert nc.validate(reversed_rule, spikes).passed
    report = nc.validate(reversed_rule, spikes, learn=True)
    assert any("fc1: weight changes differ" in reason for reason in report.reasons)


def test_saturated_traces_fail_and_the_reason_names_the_cure():
    weights, x = (
        np.random.default_rng(0).uniform(0, 0.1, (10, 50)),
        random_spikes(0, 300, 1, 50, 0.5),
    )
    rule = nc.rules.stdp(0.0005, 0.0005, bounds=(0, 0.1))
    report = nc.validate(
        nc.compile(one_layer(weights, rule=rule, threshold=2.0).network()), x, learn=True
    )
    assert report.verdict == "failed" and "Compile with calibration" in report.reasons[-1]


def test_a_comparison_with_nothing_in_it_does_not_pass(program, spikes):
    assert nc.validate(program, 0 * spikes).verdict == "inconclusive"
    assert (
        "fc1: no weight moved in either arithmetic"
        in nc.validate(program, 0 * spikes, learn=True).gaps
    )
    static = nc.compile(one_layer(np.full((2, 20), 0.3)).network())
    assert nc.validate(static, spikes, learn=True).reasons == ["no layer has a learning rule"]


def test_batches_do_not_change_the_figures(monkeypatch, program, spikes):
    whole = nc.validate(program, spikes, np.arange(6)).to_dict()
    monkeypatch.setattr(compare, "sample_batches", lambda *_: [slice(0, 4), slice(4, 8)])
    assert nc.validate(program, spikes, np.arange(6)).to_dict() == whole


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2, 3, 4, 6], [0.5] * 6])
def test_bad_labels_are_refused(program, spikes, labels):
    with pytest.raises(nc.NeurocompError, match="labels: "):
        nc.validate(program, spikes, labels)


def test_the_page_stands_alone_and_names_stay_text(spikes, tmp_path):
    model = nn.Sequential()
    model.add_module("<script>$\\bad$", nn.Linear(20, 4))
    model.add_module("<b>", snn.Leaky(0.9, 0.2, init_hidden=True))
    nc.attach(model[0], nc.rules.stdp(bounds=(-1, 1)))
    program = nc.compile(nc.from_snntorch(model, torch.zeros(1, 20)))
    for x in (spikes, 0 * spikes[:1]):
        report = nc.validate(program, x, learn=True)
        report.write_html(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text("utf-8")
        assert f"Validation {report.verdict}" in page
        assert "<script" not in page and "<b>" not in page and "&lt;script&gt;" in page
        assert set(re.findall(r'(?:src|href)="(\w*)', page)) == {"data"}
