"""snntorch models as people write them. Each function builds one `Case`."""

from collections import deque
from dataclasses import dataclass

import snntorch as snn
import torch
from snntorch import surrogate, utils
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune

STEPS, SAMPLES = 24, 5
ZOO = {}


@dataclass
class Case:
    model: nn.Module
    shape: tuple | dict  # of one sample in one step; a dict for several inputs
    # "step", "state" (a step that takes and returns its state), "static", or the axis of time.
    style: str | int = "step"
    real_input: bool = False
    warning: str = ""


def case(function=None, **options):
    """Registers `function` once, or once for each value of its one option."""

    def register(function):
        for key, values in options.items():
            for value in values:
                label = "-".join(map(str, value)) if isinstance(value, tuple) else value
                ZOO[f"{function.__name__}-{label}"] = lambda k=key, v=value: function(**{k: v})
        if not options:
            ZOO[function.__name__] = function
        return function

    return register(function) if function else register


class Net(nn.Module):
    def __init__(self, forward, **modules):
        super().__init__()
        self.function = forward
        for name, module in modules.items():
            setattr(self, name, module)

    def forward(self, x):
        return self.function(self, x)


def lively(layer):
    """With torch's own initial weights, deeper layers stay silent."""
    layer.weight.data = layer.weight.data * 2.5 + 0.3 / layer.weight[0].numel()
    return layer


def fc(*args, **options):
    return lively(nn.Linear(*args, **options))


def conv(*args, **options):
    return lively(nn.Conv2d(*args, **options))


def leaky(beta=0.8, **options):
    return snn.Leaky(beta, init_hidden=True, **options)


def norm(kind, channels):
    """With some negative scales, which turn a maximum into a minimum."""
    layer = kind(channels)
    layer.running_mean.normal_(0, 0.2), layer.running_var.uniform_(0.5, 2)
    layer.weight.data.uniform_(0.7, 1.5)[::3].neg_(), layer.bias.data.normal_(0.1, 0.1)
    return layer


def two_layers(neuron):
    return Case(nn.Sequential(fc(12, 16), neuron(16, False), fc(16, 6), neuron(6, True)), (12,))


def on_images(*layers, shape=(2, 9, 10), **options):
    body = nn.Sequential(*layers, nn.Flatten()).eval()
    head = fc(body(torch.zeros(1, *shape)).shape[1], 6)
    head.bias.data += 0.3  # or it fires too rarely for spike counts to be compared
    return Case(nn.Sequential(*body, head, leaky(output=True)), shape, **options)


# Neurons

MODES = [(reset, delay) for reset in ("subtract", "zero") for delay in (True, False)]
MODES.append(("none", True))


def mode(pair):
    return {"reset_mechanism": pair[0], "reset_delay": pair[1], "init_hidden": True}


@case(pair=MODES)
def plain_leaky(pair):
    return two_layers(lambda n, last: snn.Leaky(0.8, output=last, **mode(pair)))


@case(pair=MODES)
def synaptic(pair):
    return two_layers(lambda n, last: snn.Synaptic(0.6, 0.7, output=last, **mode(pair)))


@case(pair=MODES)
def rleaky(pair):
    return two_layers(lambda n, last: snn.RLeaky(0.8, linear_features=n, output=last, **mode(pair)))


@case(reset=["subtract", "zero", "none"])
def rsynaptic(reset):
    options = mode((reset, True))
    return two_layers(
        lambda n, last: snn.RSynaptic(0.5, 0.7, linear_features=n, output=last, **options)
    )


@case(reset=["subtract", "zero", "none"])
def lapicque(reset):
    options = {"threshold": 0.2, "reset_mechanism": reset, "init_hidden": True}
    return two_layers(
        lambda n, last: (
            snn.Lapicque(R=5.0, C=1e-3, time_step=1e-3, output=last, **options)
            if last
            else snn.Lapicque(0.8, **options)
        )
    )


@case
def lapicque_with_a_negative_decay():
    return two_layers(lambda n, last: snn.Lapicque(0.25, init_hidden=True, output=last))


@case(reset=["subtract", "zero", "none"])
def alpha(reset):
    options = {"threshold": 0.7, "reset_mechanism": reset, "init_hidden": True}
    return two_layers(lambda n, last: snn.Alpha(0.8, 0.6, output=last, **options))


@case(kind=["RLeaky", "RSynaptic"])
def one_to_one_recurrence(kind):
    def neuron(n, last):
        v, decays = torch.randn(n) if last else -0.4, [0.6] * (1 + (kind == "RSynaptic"))
        return getattr(snn, kind)(*decays, V=v, all_to_all=False, init_hidden=True, output=last)

    return two_layers(neuron)


@case(kind=["RLeaky", "RSynaptic"])
def convolutional_recurrence(kind):
    decays = [0.6] * (1 + (kind == "RSynaptic"))
    neuron = getattr(snn, kind)(*decays, conv2d_channels=3, kernel_size=(3, 5), init_hidden=True)
    return on_images(conv(2, 3, 3), nn.MaxPool2d(2) if kind == "RLeaky" else nn.Identity(), neuron)


@case(beta=["one", "random", "full"])
def leaky_parallel(beta):
    options = {"beta": 0.7 if beta == "one" else None, "weight_hh_enable": beta == "full"}
    layers = [snn.LeakyParallel(*sizes, threshold=0.3, **options) for sizes in ((12, 16), (16, 6))]
    return Case(nn.Sequential(*layers), (12,), style=0)


@case
def state_leaky():
    def forward(m, x):
        return m.lif2(m.lif1(m.fc1(x))[0])

    neurons = {
        "lif1": snn.StateLeaky(0.5, channels=1),
        "lif2": snn.LinearLeaky(0.6, 16, 6, threshold=0.2),
    }
    return Case(Net(forward, fc1=fc(12, 16), **neurons), (12,), style=0)


@case
def delta_leaky():
    def forward(m, x):
        state, record = m.lif.reset_mem(), []
        for step in x:
            spikes, state = m.lif(m.fc(step), state)
            record.append((spikes, state[0]))
        return [torch.stack(column) for column in zip(*record, strict=True)]

    return Case(Net(forward, fc=fc(12, 6), lif=snn.DeltaLeaky(0.7, beta=0.9)), (12,), style=0)


@case
def learned_per_neuron_parameters():
    def neuron(n, last):
        values = torch.rand(n) * 0.7, torch.rand(n) * 0.9, torch.rand(n) + 0.5
        learn = dict.fromkeys(["learn_alpha", "learn_beta", "learn_threshold"], True)
        return snn.Synaptic(*values, init_hidden=True, output=last, **learn)

    return two_layers(neuron)


@case
def beta_at_and_past_one():
    return two_layers(
        lambda n, last: leaky(torch.linspace(0.9, 1.2, n) if last else 1.0, output=last)
    )


@case(reset=["subtract", "zero"])
def thresholds_at_and_below_zero(reset):
    def neuron(n, last):
        return leaky(threshold=torch.arange(n) / 4 - 0.5, reset_mechanism=reset, output=last)

    return two_layers(neuron)


@case(pair=[("subtract", True), ("zero", False)])
def inhibition(pair):
    options = {"inhibition": True, **mode(pair)}
    return two_layers(lambda n, last: snn.Leaky(0.8, 0.5, output=last, **options))


@case
def graded_spikes():
    def neuron(n, last):
        return leaky(graded_spikes_factor=2.5 if last else torch.rand(n) + 0.5, output=last)

    return two_layers(neuron)


@case(how=["none", "high", "integrator", "infinite"])
def membrane_read_out(how):
    options = {
        "none": {"reset_mechanism": "none"},
        "high": {"threshold": 20000},
        "integrator": {"beta": 1.0, "threshold": 1e9, "reset_mechanism": "zero"},
        "infinite": {"beta": 1.0, "threshold": float("inf"), "reset_mechanism": "none"},
    }[how]
    layers = {
        "fc1": fc(12, 16),
        "lif1": leaky(),
        "fc2": fc(16, 3),
        "out": leaky(output=True, **options),
    }
    return Case(Net(lambda m, x: m.out(m.fc2(m.lif1(m.fc1(x))))[1], **layers), (12,))


@case
def membrane_into_the_next_layer():
    layers = {"fc1": fc(12, 16), "lif1": leaky(0.5, output=True), "fc2": fc(16, 6), "lif2": leaky()}
    return Case(Net(lambda m, x: m.lif2(m.fc2(m.lif1(m.fc1(x))[1])), **layers), (12,))


@case
def linear_read_out():
    return Case(nn.Sequential(fc(12, 16), leaky(), fc(16, 3)), (12,))


@case
def neuron_on_the_input():
    return Case(nn.Sequential(leaky(), fc(12, 6), leaky()), (12,), real_input=True)


# Layers


@case(
    options=[
        (3, 1, 0, 1, 1),
        (3, 2, 1, 1, 1),
        (3, 1, 2, 2, 1),
        (2, 3, 1, 2, 2),
        ((1, 3), (2, 1), (0, 1), 1, 1),
        ((3, 2), 1, 0, (1, 2), 2),
        (4, 1, "same", 1, 1),
    ]
)
def conv2d(options):
    return on_images(conv(2, 4, *options), leaky(), conv(4, 6, 2, groups=2, bias=False), leaky())


@case
def conv1d():
    first, second = nn.Conv1d(2, 4, 5, 2, 3), nn.Conv1d(4, 4, 3, dilation=2, groups=4)
    return on_images(
        lively(first), leaky(), lively(second), nn.MaxPool1d(2), leaky(), shape=(2, 21)
    )


@case(padding=["reflect", "circular"])
def padded(padding):
    return on_images(conv(2, 3, 3, padding=1, padding_mode=padding), leaky())


@case
def transposed_convolution():
    upwards = lively(nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=1))
    return on_images(conv(2, 4, 3, 2, 1), leaky(), upwards, norm(nn.BatchNorm2d, 2), leaky())


@case
def depthwise_separable():
    return on_images(conv(2, 2, 3, groups=2), conv(2, 4, 1), leaky())


POOLS = {
    "max": lambda: nn.MaxPool2d(2),
    "average": lambda: nn.AvgPool2d(2),
    "overlapping_max": lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True),
    "padded_average": lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    "global_average": lambda: nn.AdaptiveAvgPool2d(1),
}


@case(pool=POOLS)
def pool_before_the_neuron(pool):
    return on_images(conv(2, 4, 3), POOLS[pool](), leaky(threshold=0.5))


@case(pool=POOLS)
def pool_after_the_neuron(pool):
    return on_images(conv(2, 4, 3), leaky(), POOLS[pool](), conv(4, 5, 1), leaky(threshold=0.5))


@case(pool=["max", "average"])
def pool_between_neurons(pool):
    return on_images(conv(2, 4, 3), leaky(), POOLS[pool](), leaky())


@case
def max_pool_on_the_input():
    return on_images(nn.MaxPool2d(2), conv(2, 4, 3), leaky(), real_input=True)


@case(order=["before", "after"])
def batch_norm_and_max_pool(order):
    middle = [norm(nn.BatchNorm2d, 4), nn.MaxPool2d(2)]
    return on_images(conv(2, 4, 3), *middle[:: 1 if order == "before" else -1], leaky())


@case
def batch_norm_and_dropout_in_training_mode():
    layers = [norm(nn.BatchNorm1d, 12), fc(12, 16), norm(nn.BatchNorm1d, 16), leaky(), nn.Dropout()]
    return Case(nn.Sequential(*layers, fc(16, 6), leaky()).train(), (12,))


@case
def per_channel_thresholds():
    neuron = leaky(threshold=torch.rand(4, 1, 1) + 0.5, reset_mechanism="zero")
    return on_images(conv(2, 4, 3), neuron)


@case
def residual_sum_and_scaling():
    def forward(m, x):
        first = m.lif1(m.conv1(x / 2) * 2.5)
        second = m.lif2(m.conv2(first) + first)
        current = m.fc((second - 0.5 * first).view(len(x), -1))
        current += 0.1
        return m.lif3(current)

    layers = {"conv1": conv(2, 3, 3), "conv2": conv(3, 3, 3, padding=1), "fc": fc(168, 6)}
    return Case(Net(forward, lif1=leaky(), lif2=leaky(), lif3=leaky(), **layers), (2, 9, 10))


@case
def concatenation_and_slices():
    def forward(m, x):
        hidden = m.lif1(torch.cat([m.fc1(x[:, :5]), m.fc2(x[:, 5:].flip(1))], dim=1))
        return m.lif2(m.fc3(torch.cat([hidden, x], -1)))

    layers = {"fc1": fc(5, 8), "fc2": fc(7, 6), "fc3": fc(26, 6)}
    return Case(Net(forward, lif1=leaky(), lif2=leaky(), **layers), (12,))


@case
def concatenated_channels():
    def forward(m, x):
        branches = [F.max_pool2d(branch(x), 2) for branch in (m.narrow, m.wide)]
        return m.lif2(m.fc(m.lif1(torch.cat(branches, 1)).permute(0, 2, 3, 1).reshape(len(x), -1)))

    layers = {"narrow": conv(2, 2, 1), "wide": conv(2, 3, 3, padding=1), "fc": fc(100, 6)}
    return Case(Net(forward, lif1=leaky(), lif2=leaky(), **layers), (2, 9, 10))


@case
def linear_along_the_last_axis():
    return on_images(fc(7, 5), leaky(), shape=(3, 7))


@case
def two_linear_layers_in_a_row():
    return Case(nn.Sequential(fc(12, 4), fc(4, 9), leaky()), (12,))


@case
def layer_used_twice():
    def forward(m, x):
        return m.lif2(m.fc(m.lif1(m.fc(x))))

    return Case(Net(forward, fc=fc(12, 12), lif1=leaky(), lif2=leaky()), (12,))


@case
def several_outputs():
    def forward(m, x):
        hidden, membrane = m.lif1(m.conv(x))
        classes = m.lif2(m.fc(hidden.flatten(1)))
        return {"classes": classes[:, :4], "maps": hidden, "mean": membrane.mean((2, 3))}

    layers = {"conv": conv(2, 3, 3), "fc": fc(168, 6)}
    return Case(Net(forward, lif1=leaky(output=True), lif2=leaky(), **layers), (2, 9, 10))


@case
def several_inputs():
    model = Net(None, fc1=fc(12, 6), fc2=fc(4, 6), lif=leaky())
    model.forward = lambda sound, touch: model.lif(model.fc1(sound) + model.fc2(touch))
    return Case(model, {"sound": (12,), "touch": (4,)})


# Styles


@case(style=[0, 1, 2])
def state_by_hand_over_a_sequence(style):
    def forward(m, x):
        (spk, syn, mem), mem2, record = m.lif1.init_rsynaptic(), m.lif2.init_leaky(), []
        for step in x.unbind(style):
            spk, syn, mem = m.lif1(m.fc1(step), spk, syn, mem)
            out, mem2 = m.lif2(m.fc2(spk), mem=mem2)
            record.append(out)
        return torch.stack(record, dim=style)

    neurons = {"lif1": snn.RSynaptic(0.5, 0.7, linear_features=16), "lif2": snn.Leaky(0.8)}
    return Case(Net(forward, fc1=fc(12, 16), fc2=fc(16, 6), **neurons), (12,), style)


@case
def state_through_forward():
    model = Net(None, fc=fc(12, 6), lif=snn.Synaptic(0.6, 0.7))
    model.forward = lambda x, syn, mem: model.lif(model.fc(x), syn, mem)
    return Case(model, (12,), "state")


@case
def neuron_used_for_two_layers():
    def forward(m, x):
        first, second, record = m.lif.init_leaky(), m.lif.init_leaky(), []
        for step in x:
            spikes, first = m.lif(m.fc1(step), first)
            record.append(m.lif(m.fc2(spikes), second))
            second = record[-1][1]
        return record

    return Case(Net(forward, fc1=fc(12, 16), fc2=fc(16, 6), lif=snn.Leaky(0.8)), (12,), style=0)


@case
def convolution_over_all_steps_at_once():
    def forward(m, x):
        utils.reset(m)
        currents = F.avg_pool2d(m.conv(x.flatten(0, 1)), 2).unflatten(0, x.shape[:2])
        spikes = torch.zeros_like(currents)
        for t in range(len(x)):
            spikes[t] = m.lif(currents[t])
        return m.fc(spikes.flatten(2))

    layers = {"conv": conv(2, 3, 3), "lif": leaky(threshold=0.5), "fc": fc(36, 4)}
    return Case(Net(forward, **layers), (2, 9, 10), style=0)


@case(across=["one_layer", "two_layers"])
def feedback_by_hand(across):
    def forward(m, x):
        utils.reset(m)
        spikes, record = [torch.zeros(x.shape[1], 8)] * 2, []
        for step in x:
            first = m.lif1(m.fc1(step) + m.back(spikes[across == "two_layers"]))
            spikes = first, m.lif2(m.fc2(first))
            record.append(spikes[1])
        return torch.stack(record)

    layers = {"fc1": fc(12, 8), "fc2": fc(8, 8), "back": fc(8, 8)}
    return Case(Net(forward, lif1=leaky(), lif2=leaky(threshold=0.5), **layers), (12,), style=0)


@case(length=[3, 19])
def delay_line(length):
    def forward(m, x):
        m.queue.append(m.lif1(m.fc1(x)))
        late = m.queue[0] if len(m.queue) > length else torch.zeros_like(m.queue[0])
        return m.lif2(m.fc2(m.queue[-1]) + m.late(late))

    layers = {
        "fc1": fc(12, 8),
        "fc2": fc(8, 6),
        "late": fc(8, 6),
        "queue": deque(maxlen=length + 1),
    }
    return Case(Net(forward, lif1=leaky(), lif2=leaky(), **layers), (12,))


@case
def nested_modules():
    def block(*sizes):
        return Net(lambda m, x: m.lif(m.fc(x)), fc=fc(*sizes), lif=leaky())

    blocks = nn.ModuleList([block(12, 16), nn.Sequential(block(16, 8), block(8, 6))])
    return Case(Net(lambda m, x: m.blocks[1](m.blocks[0](x)), blocks=blocks), (12,))


@case
def in_float64():
    return Case(nn.Sequential(fc(12, 6), leaky()).double(), (12,))


@case
def pruned_and_parametrised():
    first = prune.l1_unstructured(conv(2, 4, 3), "weight", 0.5)
    return on_images(first, leaky(), parametrizations.weight_norm(conv(4, 4, 3)), leaky())


@case
def weights_used_by_hand():
    weights = nn.Parameter(torch.randn(12, 6) * 0.5)
    return Case(Net(lambda m, x: m.lif(x @ m.weights), weights=weights, lif=leaky()), (12,))


# The architectures of snntorch's tutorials, at their own sizes.


def looped(step, **modules):
    """A static image, shown for every step; states go from call to call by hand."""

    def forward(m, x):
        neurons = [module for module in m.children() if isinstance(module, snn.Leaky)]
        membranes, record = [neuron.init_leaky() for neuron in neurons], []
        for _ in range(STEPS):
            record.append((step(m, x, membranes), membranes[-1]))
        return tuple(torch.stack(column, dim=0) for column in zip(*record, strict=True))

    return Net(forward, **modules)


@case
def tutorial_fully_connected():
    def step(m, x, mem):
        hidden, mem[0] = m.lif1(m.fc1(x.flatten(1)), mem[0])
        spikes, mem[1] = m.lif2(m.fc2(hidden), mem[1])
        return spikes

    neurons = {"lif1": snn.Leaky(0.95), "lif2": snn.Leaky(torch.rand(10), learn_beta=True)}
    model = looped(step, fc1=fc(784, 1000), fc2=fc(1000, 10), **neurons)
    return Case(model, (1, 28, 28), "static", real_input=True)


@case
def tutorial_convolutional():
    options = {"beta": 0.5, "spike_grad": surrogate.fast_sigmoid(slope=25)}
    layers = [conv(1, 12, 5), nn.MaxPool2d(2), leaky(**options)]
    layers += [conv(12, 64, 5), nn.MaxPool2d(2), leaky(**options)]
    return on_images(*layers, shape=(1, 28, 28), real_input=True)


@case
def tutorial_that_clears_its_state_in_every_step():
    def forward(m, x):
        hidden, _ = m.lif1(F.max_pool2d(m.conv(x), 2), m.lif1.init_leaky())
        return m.lif2(m.fc(hidden.view(SAMPLES, -1)), m.lif2.init_leaky())

    layers = {
        "conv": conv(1, 12, 5),
        "fc": fc(1728, 10),
        "lif1": snn.Leaky(0.5),
        "lif2": snn.Leaky(0.5),
    }
    return Case(Net(forward, **layers), (1, 28, 28), real_input=True, warning="clears this state")


@case
def tutorial_on_events():
    layers = [conv(2, 12, 5), leaky(0.5, spike_grad=surrogate.atan()), nn.MaxPool2d(2)]
    layers += [conv(12, 32, 5), leaky(0.5), nn.MaxPool2d(2)]
    return on_images(*layers, shape=(2, 34, 34))


@case
def tutorial_with_binary_weights():
    class BinaryConv2d(nn.Conv2d):
        def forward(self, x):
            return F.conv2d(x, self.weight.sign(), self.bias, self.stride, self.padding)

    def step(m, x, mem):
        hidden, mem[0] = m.lif1(m.pool(m.norm(m.conv(x))), mem[0])
        spikes, mem[1] = m.lif2(m.dropout(m.fc(m.flatten(hidden))), mem[1])
        return spikes

    layers = {"conv": BinaryConv2d(1, 16, 3, padding="same", bias=False), "fc": fc(3136, 10)}
    layers |= {"norm": norm(nn.BatchNorm2d, 16), "pool": nn.MaxPool2d(2), "flatten": nn.Flatten()}
    layers |= {"dropout": nn.Dropout(0.2), "lif1": snn.Leaky(0.9, 5.0), "lif2": snn.Leaky(0.9)}
    return Case(looped(step, **layers), (1, 28, 28), "static", real_input=True)


@case
def tutorial_exoplanets():
    def forward(m, x):
        hidden = m.lif1(F.max_pool1d(m.fc1(x), 2))
        return m.fc3(m.lif2(F.max_pool1d(m.fc2(hidden), 2)).view(len(x), -1))

    layers = {"fc1": fc(3197, 128), "fc2": fc(64, 64), "fc3": fc(32, 2)}
    return Case(Net(forward, lif1=leaky(), lif2=leaky(), **layers), (3197,), real_input=True)


def build(name):
    torch.manual_seed(0)
    return ZOO[name]()
