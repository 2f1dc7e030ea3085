import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import neurocomp as nc
from neurocomp.validation import bench, measures
from support import changed, needs_lava, one_layer, random_model, random_spikes


def with_first(program, **changes):
    first, *rest = program.synapses
    return replace(program, synapses=(replace(first, **changes), *rest))


@pytest.fixture
def many():
    return random_spikes(0, 80, 60, 20, rate=0.05)


def test_a_healthy_program_passes(program, many):
    labels = nc.run(program.network, many).output.sum(0).argmax(1)
    report = nc.validate(program, many, labels)
    assert report.passed and report.task.float_accuracy == 1 and not report.findings
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["verdict"] == "passed"
    assert nc.validate(program, many[:, :6], learn=True).passed


def test_wrong_weights_fail(program, many):
    labels = nc.run(program.network, many).output.sum(0).argmax(1)
    weakened = with_first(program, mantissas=program.synapses[0].mantissas[::-1] // 2)
    report = nc.validate(weakened, many, labels)
    failed = {"accuracy", "predictions", "rates", "spike counts", "spike timing", "voltages"}
    assert {check.measure for check in report.failures} == failed
    with pytest.raises(AssertionError, match="lif1: its weights are too far"):
        report.assert_passed()
    assert nc.validate(
        weakened, many, tolerances=nc.Tolerances(activity=1, timing=1, voltage=1)
    ).passed


def test_without_layers_only_the_result_is_judged():
    model = random_model(1)
    x = random_spikes(0, 60, 30, model.fc1.in_features)
    program, limits = nc.compile(model.network()), nc.Tolerances(layers=False)
    (check,) = nc.validate(program, x, tolerances=limits).checks
    assert (check.subject, check.measure) == (program.layers[-1].name, "spike counts")
    (check,) = nc.validate(program, x, np.zeros(30), tolerances=limits).checks
    assert check.measure == "accuracy"


def test_the_figures_are_those_of_nc_run(monkeypatch, program, many):
    monkeypatch.setattr(bench, "_SUMS_PER_BATCH", 6 * 7)
    for learn, x in ((False, many), (True, many), (True, many[:, :1])):
        report = nc.validate(program, x, learn=learn, seed=3)
        runs = [nc.run(m, x, learn=learn, seed=3) for m in (program.network, program)]
        exact, fixed = (run.output.sum(0) for run in runs)
        found = next(check.value for check in report.checks if check.measure == "spike counts")
        assert found == pytest.approx(abs(exact - fixed).sum() / np.maximum(exact, fixed).sum())
        for trajectory in report.learning:
            assert np.array_equal(trajectory.end, [run.weights["fc1"] for run in runs])
            assert len(trajectory.steps) >= 16 and trajectory.steps[-1] == 80 * x.shape[1]
        assert len(report.learning) == learn


def test_the_parting_is_the_first_difference(many):
    program = nc.compile(one_layer(np.random.default_rng(0).uniform(0, 0.5, (6, 20))).network())
    differs = nc.run(program, many).output != nc.run(program.network, many).output
    parting = nc.validate(program, many).parting
    assert [parting.step, parting.sample, parting.neuron] == np.argwhere(differs)[0].tolist()


def test_a_layer_is_not_blamed_for_its_input():
    model = random_model(1)
    x = random_spikes(0, 100, 20, model.fc1.in_features)
    program = nc.compile(model.network(), changed(layers={"lif1": {"weight_bits": 2}}), x)
    report = nc.validate(program, x)
    assert {"lif1", "lif2"} <= {check.subject for check in report.failures}
    first, second = (error.distances["spike counts"] for error in report.errors[:2])
    assert first > 0.15 and second < 0.02 and report.errors[0].shares["weights"] > 0.5


def test_two_faults_get_two_findings():
    rng = np.random.default_rng(0)
    network = one_layer(rng.normal(0.02, 0.1, (30, 40)), beta=0.94).network()
    profile = changed(synapse={"weight_bits": 3}, neuron={"decay_bits": 2})
    report = nc.validate(nc.compile(network, profile), random_spikes(0, 100, 20, 40))
    assert {finding.cause for finding in report.findings} == {"weights", "decay"}
    assert [finding.verdict for finding in report.findings] == ["failed", "passed"]


def test_the_window_is_the_rules_own(program, spikes):
    window = nc.validate(program, spikes, learn=True).windows["fc1"]
    expected = np.where(window.intervals < 0, -0.012, 0.01) * np.exp(-abs(window.intervals) / 10)
    assert np.allclose(window.float_changes, expected)
    assert 0 < abs(window.fixed_changes - expected).max() < 0.05 * 0.012


def test_a_comparison_with_nothing_in_it_does_not_pass(program, spikes):
    assert nc.validate(program, 0 * spikes).verdict == "inconclusive"
    gaps = nc.validate(program, 0 * spikes, learn=True).gaps
    assert "fc1: no weight moved in either arithmetic" in gaps
    static = nc.compile(one_layer(np.full((2, 20), 0.3)).network())
    assert nc.validate(static, spikes, learn=True).reasons == ["no layer has a learning rule"]
    assert "too few samples" in nc.validate(static, spikes, np.zeros(6)).reasons[0]
    assert "too little to compare" in nc.validate(static, spikes[:12, :1]).reasons[0]


def test_a_drop_that_may_be_chance_is_inconclusive():
    network = one_layer([[0.3, 0.0], [0.0, 0.3]]).network()
    x = np.ones((40, 30, 2)) * [1, 0]
    x[:, 0] = [0, 1]
    program = nc.compile(network)
    deaf = with_first(program, mantissas=program.synapses[0].mantissas * np.int16([1, 0]))
    report = nc.validate(deaf, x, x[0].argmax(1), tolerances=nc.Tolerances(layers=False))
    assert report.verdict == "inconclusive" and "may be chance" in report.reasons[0]


def test_intervals_hold_the_truth_95_times_in_100():
    assert measures.share_interval(17, 20) == pytest.approx(
        tuple(stats.binomtest(17, 20).proportion_ci(method="wilson")), abs=1e-4
    )
    draws = np.random.default_rng(0).multinomial(200, [0.06, 0.02, 0.92], 2000)
    low, high = np.transpose([measures.drop_interval(a, b, 200) for a, b, _ in draws])
    assert 0.935 < np.mean((low <= 0.04) & (high >= 0.04)) < 0.975


def test_what_goes_wrong_in_float_too_is_noted():
    network = one_layer(
        np.full((3, 20), 0.4), rule=nc.rules.stdp(0.05, 0, bounds=(0, 0.5))
    ).network()
    x = random_spikes(0, 100, 1, 20, 0.5)
    notes = " ".join(nc.validate(nc.compile(network, calibration=x), x, learn=True).notes)
    assert "lif1: runs away" in notes and "100% end pinned" in notes


def test_a_float_network_that_blows_up_is_named():
    circuit = nc.Circuit()
    loop = circuit.population("loop", 1, nc.neurons.linear())
    circuit.connect(circuit.input("x", 1), loop, [[1.0]])
    circuit.connect(loop, loop, [[3.0]], delay=1)
    x = np.ones((200, 1, 1))
    with pytest.raises(nc.NeurocompError, match="loop: grows without limit in float"):
        nc.validate(nc.compile(circuit.build(), calibration=x[:3]), x)


def test_memory_does_not_grow_with_the_samples(monkeypatch):
    monkeypatch.setattr(bench, "_SUMS_PER_BATCH", 1 << 14)
    program = nc.compile(one_layer(np.random.default_rng(0).uniform(0, 0.3, (64, 20))).network())
    peaks = []
    for samples in (300, 22_000, 88_000):
        x = nc.data.rate(np.broadcast_to(np.float32(0.1), (samples, 20)), 20)
        tracemalloc.start()
        nc.validate(program, x).assert_passed()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_the_hashes_follow_the_values_not_their_type(program, spikes):
    hashes = [
        nc.validate(program, x, explain=False).provenance["hashes"]
        for x in (spikes, spikes.astype(bool), spikes[::-1])
    ]
    assert hashes[0] == hashes[1] != hashes[2]


@needs_lava
def test_lava_is_compared_with_the_cpu(program, spikes):
    report = nc.validate(program, spikes[:, :2], learn=True, backend="lava", explain=False)
    assert str(report.checks[-1]) == "lava against cpu: results differ by 0.0% (limit 0.0%)"


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2, 3, 4, 6], [0.5] * 6])
def test_bad_labels_are_refused(program, spikes, labels):
    with pytest.raises(nc.NeurocompError, match="labels: "):
        nc.validate(program, spikes, labels)


@pytest.mark.parametrize(
    "values", [{"activity": -1}, {"noise": "1%"}, {"noise_seeds": 0}, {"activty": 1}]
)
def test_bad_tolerances_are_refused(values):
    with pytest.raises(nc.NeurocompError, match=next(iter(values))):
        nc.Tolerances.from_table(values)
