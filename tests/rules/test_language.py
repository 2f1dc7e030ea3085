import copy
import inspect
import pickle

import numpy as np
import pytest

import neurocomp as nc
from neurocomp.expr import exp, select
from support import changed, one_layer, random_spikes

define = nc.rules.define


def network_of(rule):
    return one_layer(np.full((3, 10), 0.5), rule=rule).network()


def test_a_users_rule_is_the_librarys_and_compiles_to_the_same():
    @define
    def stdp(s, a=0.01, bounds=(0, 1)):
        """Mine."""
        x, y = s.trace(s.pre, 20), s.trace(s.post, 20)
        return a * (s.post * x) - 0.012 * (s.pre * s.before(y))

    assert stdp() == nc.rules.stdp() == copy.deepcopy(stdp()) == pickle.loads(pickle.dumps(stdp()))
    assert stdp.__doc__ == "Mine." and list(inspect.signature(stdp).parameters) == ["a", "bounds"]
    assert nc.compile(network_of(stdp()), "loihi1").stock


def test_rules_combine():
    @define
    def both(s, bounds=(0, 1)):
        return nc.rules.stdp(s, 0.001, 0.001) + nc.rules.homeostasis(s, 0.001)

    x = random_spikes(0, 20, 1, 10, 0.6)
    rules = both(), nc.rules.stdp(0.001, 0.001), nc.rules.homeostasis(0.001)
    total, *parts = (nc.run(network_of(r), x, learn=True).weights["fc1"] - 0.5 for r in rules)
    assert np.allclose(total, sum(parts), atol=1e-5) and all(np.abs(p).max() > 2e-5 for p in parts)


def test_an_epoch_counts_from_the_start_of_each_sample():
    rule = define(lambda s, bounds=(0, 1): s.every(4) * s.trace(s.pre, limits=(0, 10)) / 255)()
    network, x = network_of(rule), np.ones((10, 3, 10))
    for model in (network, nc.compile(network)):
        before = nc.run(model, x).weights["fc1"]
        assert np.allclose(
            255 * (nc.run(model, x, learn=True).weights["fc1"] - before), 3 * (4 + 8), atol=1e-3
        )


def test_a_slow_tag_lasts_and_is_saved(tmp_path):
    @define
    def consolidating(s, bounds=(0, 1)):
        target = s.state("synapse", slow=True, limits=(0, 1), start=0.2)
        return 0.1 * (s.update(target, target + s.pre * s.post / 255) - s.w)

    program, x = nc.compile(network_of(consolidating())), np.ones((20, 2, 10))
    nc.run(program, x, learn=True).model.save(tmp_path / "a.ncp")
    loaded = nc.load(tmp_path / "a.ncp")
    assert np.allclose(loaded.network.connections[0].state["tag"], 0.2 + 40 / 255)
    again = nc.run(loaded, x, learn=True).model
    assert np.allclose(again.network.connections[0].state["tag"], 0.2 + 80 / 255)


def test_the_chips_rule_is_shown_with_its_error():
    program = nc.compile(network_of(nc.rules.stdp(tau_plus=2.44)), "loihi1")
    (error,) = (a.error for a in program.approximations if "expected update" in a.description)
    assert 0.05 < error < 0.25
    # A chip that can be programmed need not put up with that.
    program = nc.compile(network_of(nc.rules.stdp(tau_plus=2.44)))
    (error,) = (a.error for a in program.approximations if "expected update" in a.description)
    assert error < 0.02 and not program.stock


def test_terms_too_small_for_each_step_get_a_longer_epoch():
    network = network_of(define(lambda s, bounds=(0, 1): -1e-6 + 0 * s.w)())
    program = nc.compile(network, "loihi1")
    assert "terms without a spike act once in" in str(program.approximations)
    found = nc.run(program, np.zeros((200_000, 1, 10)), learn=True, summed=True).weights["fc1"]
    assert np.allclose(found, 0.3, atol=0.06)


def test_traces_that_would_saturate_at_the_calibration_rates_are_caught():
    network, x = network_of(nc.rules.stdp(1e-4, 1e-4, 400, 400)), np.ones((2000, 1, 10))
    with pytest.raises(nc.NeurocompError, match="trace x would saturate at these rates"):
        nc.compile(network, "loihi1", x)
    assert not nc.run(nc.compile(network, "loihi2", x), x, learn=True).overflows


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda s: None, "must return the change"),
        (lambda s: 0 * s.pre, "nothing learns"),
        (lambda s: s.state("pre"), "never updates x"),
        (lambda s: s.update(x := s.state("pre"), x + s.post), "can read only that neuron"),
        (lambda s: s.state("dendrite"), "unknown side"),
        (lambda s: s.before(s.pre), "before takes"),
        (lambda s: s.trace(s.voltage, 5, nearest=True), "needs spikes"),
        (lambda s: s.trace(1, 5), "follows a signal"),
        (lambda s: s.trace(s.pre, -5), "positive number of steps"),
        (lambda s: s.trace(s.pre, 5, start=1), "not slow"),
        (lambda s: s.factor("w"), "'w' is taken"),
        (lambda s: s.every(0), "an epoch must be"),
        (lambda s: s.pre if s.post else 0, "no truth value"),
        (lambda s: s.w & s.pre, "take spikes and comparisons"),
    ],
)
def test_mistakes_in_a_definition_are_named(body, message):
    with pytest.raises(nc.NeurocompError, match=message):
        define(body)()


@pytest.mark.parametrize(
    ("body", "profile", "message"),
    [
        (lambda s: s.post * s.w**0.5, "loihi1", r"w.* \*\* 0.5 is not a sum of short products"),
        (lambda s: s.post * s.factor("reward"), "loihi2-stock", "it reads reward"),
        (lambda s: s.trace(s.pre * s.post, 9), "loihi1", "tag is no plain"),
        (lambda s: s.post * s.w**4, "loihi1", r"y0 \* w .* too many factors"),
        (lambda s: s.post * exp(20 * s.w), "loihi2", r"in its term exp\(20 \* w\)"),
        (lambda s: s.post / s.w, "loihi2", "needs it away from zero"),
        (lambda s: s.post * s.average(s.voltage, 5), "loihi2", "y follows voltage.* calibration"),
        (lambda s: sum(s.trace(s.pre, t) for t in (2, 4, 8)), "loihi2", "pre_traces = 3"),
        (lambda s: select(s.voltage > 0, s.w, 0), changed(learning={"reads": []}), "reads voltage"),
        (
            lambda s: abs(s.w - 0.3),
            changed(neuron={"operations": ["add", "multiply", "shift", "compare"]}),
            "needs select",
        ),
    ],
)
def test_what_a_chip_cannot_learn_is_refused_by_its_term(body, profile, message):
    rule = define(lambda s, bounds=(0, 1): 0.01 * body(s))()
    network = one_layer(np.full((3, 10), 0.5), rule=rule, reset_delay=False).network()
    with pytest.raises(nc.NeurocompError, match=message):
        nc.compile(network, profile)


def test_a_factor_is_needed_only_to_learn_and_keeps_to_its_limits():
    program, x = nc.compile(network_of(nc.rules.reward_modulated())), random_spikes(0, 9, 1, 10)
    assert nc.run(program, x).output.any()
    with pytest.raises(nc.NeurocompError, match="no values were given for the input 'reward'"):
        nc.run(program, x, learn=True)
    given = {"input": x, "reward": np.full((9, 1, 1), 3.0)}
    with pytest.raises(nc.NeurocompError, match="reward: holds the value 3"):
        nc.run(program, given, learn=True)
    nc.run(nc.compile(program.network, input_range={"reward": (-5, 5)}), given, learn=True)
