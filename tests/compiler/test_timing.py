"""The timing traps: each Lava connection takes a step, and a snntorch layer none."""

import numpy as np
import pytest
import snntorch as snn

import neurocomp as nc
from support import BACKENDS, Chain, random_spikes, set_weights

pytestmark = pytest.mark.parametrize("backend", BACKENDS)


def relay(depth, **options):
    """Layers without memory that each pass a spike straight on."""
    neurons = [snn.Leaky(0.0, reset_mechanism="zero") for _ in range(depth)]
    model = Chain([1] * (depth + 1), neurons, **options)
    for linear, _ in model.layers:
        set_weights(linear, [[1.5]], [0.0])
    return model


def test_outputs_line_up_with_the_input(backend):
    program, x = nc.compile(relay(4).network()), random_spikes(0, 30, 2, 1, rate=0.4)
    x[0] = x[-1] = 1
    result = nc.run(program, x, backend, record=["lif2"])
    assert program.latency == 4
    assert np.array_equal(result.output, x) and np.array_equal(result.spikes["lif2"], x)


@pytest.mark.parametrize("reset", ["zero", "subtract"])
def test_a_bias_does_not_start_early(backend, reset):
    model = Chain([1] * 4, [snn.Leaky(1.0, reset_mechanism=reset) for _ in range(3)])
    for linear, _ in model.layers:
        set_weights(linear, [[0.5]], [0.0])
    set_weights(model.fc3, [[0.5]], [0.22])
    result = nc.run(nc.compile(model.network()), np.zeros((6, 2, 1)), backend, record=["lif3"])
    assert np.allclose(result.voltages["lif3"][:4, :, 0].T, [0.22, 0.44, 0.66, 0.88], atol=0.005)
    assert result.output[:, :, 0].T.tolist() == [[0, 0, 0, 0, 1, 0]] * 2


def test_a_skip_connection_waits_for_the_long_way(backend):
    model = relay(3, skip=True)
    set_weights(model.fc3, [[0.6]], [0.0])
    set_weights(model.skip, [[0.6]], [0.0])  # the last layer needs both at once
    x = random_spikes(1, 40, 2, 1, rate=0.3)
    assert np.array_equal(nc.run(nc.compile(model.network()), x, backend).output, x)


def test_a_spike_in_the_same_step_is_a_cause(backend):
    model = relay(2)
    set_weights(model.fc2, [[1.2]], [0.0])
    nc.attach(model.fc2, nc.rules.stdp(0.1, 0.1, bounds=(0, 2)))
    x = np.zeros((3, 4, 1))
    x[-1] = 1  # in a sample's last step, so the pair completes only in the extra steps
    result = nc.run(nc.compile(model.network()), x, backend, learn=True)
    assert result.weights["fc2"].item() == pytest.approx(1.2 + 4 * 0.1, abs=0.025)
