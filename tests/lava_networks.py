"""Networks built by hand, and at random, from Lava's own processes. Call nc.import_lava() first."""

from functools import partial
from itertools import pairwise

import numpy as np
from lava.magma.core.decorator import implements, requires, tag
from lava.magma.core.learning.constants import GradedSpikeCfg
from lava.magma.core.learning.learning_rule import Loihi2FLearningRule, Loihi3FLearningRule
from lava.magma.core.process.process import ProcessServer
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol
from lava.proc.atrlif.process import ATRLIF
from lava.proc.conv.process import Conv
from lava.proc.dense.process import DelayDense, Dense, LearningDense
from lava.proc.io import sink, source
from lava.proc.learning_rules.r_stdp_learning_rule import RewardModulatedSTDP
from lava.proc.learning_rules.stdp_learning_rule import STDPLoihi
from lava.proc.lif import models
from lava.proc.lif.process import LIF, LearningLIF, LIFReset, TernaryLIF
from lava.proc.sparse.process import DelaySparse, Sparse
from lava.utils.weightutils import SignMode
from scipy.sparse import csr_matrix

import neurocomp as nc


class RewardLIF(LearningLIF):
    """A three-factor rule gets all its post traces from the neuron; no stock one sends them."""


@implements(proc=RewardLIF, protocol=LoihiProtocol)
@requires(CPU)
@tag("fixed_pt")
class RewardLIFModel(models.LearningNeuronModelFixed, models.AbstractPyLifModelFixed):
    s_out, vth = models.PyLifModelBitAcc.s_out, models.PyLifModelBitAcc.vth
    s_out_buff = 0

    def scale_threshold(self):
        pass

    def spiking_activation(self):
        return self.v > 64 * self.vth

    def run_spk(self):
        rule = self._learning_rule
        left = self.y1 * np.exp(-1 / rule.post_trace_decay_tau)
        self.y1 = np.floor(left + rule.post_trace_kernel_magnitude * self.s_out_buff)
        super().run_spk()
        reward = self.a_third_factor_in.recv()
        sent = {"bap": self.s_out_buff, "y1": self.y1, "y2": reward, "y3": self.y3}
        for name, values in sent.items():
            getattr(self, f"s_out_{name}").send(values)


MODELS = {RewardLIF: RewardLIFModel, sink.RingBuffer: sink.PyReceiveModelFixed}


class Case:
    def __init__(self, seed=0, steps=100):
        self.rng, self.steps = np.random.default_rng(seed), steps
        self.x, self.inputs, self.outputs = {}, {}, {}
        self._first = len(ProcessServer().processes)

    def processes(self):
        return ProcessServer().processes[self._first :]

    @property
    def root(self):
        return self.processes()[0]

    def program(self, **options):
        return nc.from_lava(self.inputs, self.outputs, reward_neurons=[RewardLIF], **options)

    def source(self, values):
        return source.RingBuffer(data=np.moveaxis(values, 0, -1).astype(int)).s_out

    def sink(self, port):
        recorder = sink.RingBuffer(shape=port.shape, buffer=self.steps)
        port.connect(recorder.a_in)
        return recorder

    def feed(self, port, rate=0.2, values=(1, 2), name="input"):
        """Random input, from a source that the import has to replace."""
        self.x[name], self.inputs[name] = self.events(port.shape, rate, values), port
        sender = self.source(self.x[name])
        sender.connect(port)
        return sender

    def events(self, shape, rate, values=(1, 2), steps=None):
        shape = steps or self.steps, *shape
        return (self.rng.random(shape) < rate) * self.rng.integers(*values, shape)

    def weights(self, *shape, low=-100, high=200):
        return self.rng.integers(low, high, shape)

    def sparse(self, *shape, **limits):
        return csr_matrix(self.weights(*shape, **limits) * (self.rng.random(shape) < 0.3))

    def lif(self, *shape, kind=LIF, **options):
        return kind(shape=shape, **{"du": 2000, "dv": 400, "vth": 400} | options)

    def chain(self, *processes, **feed):
        """Each process into the next; the first is fed, and the last is the output."""
        join(*processes)
        self.outputs["output"] = _out(processes[-1])
        return self.feed(_in(processes[0]), **feed)


def _in(process):
    return process.s_in if hasattr(process, "s_in") else process.a_in


def _out(process):
    return process.a_out if hasattr(process, "a_out") else process.s_out


def join(*processes):
    for before, after in pairwise(processes):
        _out(before).connect(_in(after))


def two_layers(c):
    """Weights that Lava clips and truncates, exponents of both signs, biases and starts."""
    first = Dense(weights=c.weights(12, 20, low=-300, high=400), weight_exp=-1, name="first")
    bias = {"bias_mant": c.weights(12), "bias_exp": c.weights(12, low=-2, high=6)}
    hidden = c.lif(12, u=c.weights(12) * 50, v=-9000, name="hidden", **bias)
    second = Dense(weights=c.weights(5, 12, low=0), num_weight_bits=5, weight_exp=2, name="second")
    c.chain(first, hidden, second, c.lif(5, du=4095, dv=4096, vth=1500, name="last"))


def recurrent(c):
    """Feedback through inhibitory neurons, and a skip connection that arrives early."""
    cells, brakes, last = c.lif(16), c.lif(4), c.lif(3)
    sender = c.chain(Dense(weights=c.weights(16, 10)), cells, Sparse(weights=c.sparse(3, 16)), last)
    join(cells, Sparse(weights=c.sparse(16, 16, low=-200)), cells)
    back = Dense(weights=c.weights(16, 4), sign_mode=SignMode.INHIBITORY, num_weight_bits=6)
    join(cells, Dense(weights=c.weights(4, 16)), brakes, back, cells)
    skip = Dense(weights=c.weights(3, 10))
    sender.connect(skip.s_in)
    join(skip, last)


def delays(c):
    def waits(*shape, high):
        return c.weights(*shape, low=0, high=high)

    first = DelayDense(weights=c.weights(9, 14), delays=waits(9, 14, high=64), weight_exp=-2)
    matrix = c.sparse(7, 9, low=20)
    own = csr_matrix(waits(7, 9, high=6) * (matrix.toarray() != 0))
    cells, last = c.lif(9), c.lif(7, vth=300)
    c.chain(first, cells, DelaySparse(weights=matrix, delays=own, weight_exp=-1), last)
    join(last, DelayDense(weights=c.weights(9, 7), delays=5, max_delay=9), cells)
    join(last, DelayDense(weights=c.weights(7, 7), delays=waits(7, 7, high=3), weight_exp=-3), last)


def convolutions(c):
    first = Conv(
        weight=c.weights(4, 3, 2, 1, low=-200, high=300),
        input_shape=(9, 7, 2),
        **{"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2},
        num_message_bits=8,
    )
    second = Conv(weight=c.weights(3, 2, 3, 4), input_shape=first.output_shape, weight_exp=3)
    maps, dense = c.lif(*second.output_shape), Dense(weights=c.weights(6, second.a_out.size))
    c.chain(first, c.lif(*first.output_shape), second, maps, values=(-3, 6))
    maps.s_out.flatten().connect(dense.s_in)
    join(dense, last := c.lif(6, vth=30000))
    c.outputs |= {"output": last.s_out, "maps": maps.s_out}


def periodic_reset(c):
    layers = [c.lif(8, kind=LIFReset, reset_interval=n, reset_offset=9) for n in (7, 4)]
    c.chain(Dense(weights=c.weights(8, 12)), layers[0], Dense(weights=c.weights(8, 8)), layers[1])


def ternary(c):
    """Signed spikes, read both with their sign and without."""
    first, last = (TernaryLIF(shape=(8,), du=3000, dv=300, vth_hi=300, vth_lo=-200) for _ in "ab")
    signed = Dense(weights=c.weights(8, 8, low=-200), num_message_bits=2)
    c.chain(Dense(weights=c.weights(8, 12, low=-200)), first, signed, last)
    join(first, Dense(weights=c.weights(8, 8, low=-200)), last)


def adaptive(c):
    first = ATRLIF(shape=(8,), theta_0=150.3, theta_step=40.7, delta_i=0.37, bias_mant=300, v=99)
    last = ATRLIF(shape=(4,), theta_0=90, delta_i=0, delta_v=1, delta_r=0.05)
    c.chain(Dense(weights=c.weights(8, 12)), first, Dense(weights=c.weights(4, 8)), last)


def overflow(c):
    """Currents that wrap and voltages that saturate, from graded input."""
    dense = Dense(weights=c.weights(6, 4, low=-200), num_message_bits=16, weight_exp=4)
    c.chain(dense, c.lif(6, du=10, dv=0, vth=131071), rate=0.5, values=(-100, 100))


def bare_ports(c):
    """All that Lava allows without a process in between, and a sink on a connection."""
    first, second, third = c.lif(3, 2, vth=20), c.lif(2, 3, vth=3), c.lif(6, vth=900)
    c.feed(first.a_in, rate=0.5, values=(-10, 40))
    first.s_out.transpose().connect(second.a_in)
    c.source(c.events((2, 3), 0.3, (-2, 2), steps=7)).connect(second.a_in)
    either, summed = (
        Dense(weights=c.weights(6, 6)),
        Dense(weights=c.weights(6, 6), num_message_bits=16),
    )
    first.s_out.flatten().connect(either.s_in)
    second.s_out.flatten().connect(either.s_in)
    join(either, summed)
    join(either, third)
    c.outputs |= {"output": summed.a_out}


def _bias_driven(c, pre, post, vth, weights, rule, kind=LIF):
    """The set-up of Lava's own learning tests: no input, and neurons that their biases drive."""
    first, last = (
        k(shape=(len(bias),), vth=vth, bias_mant=np.array(bias), name=name, **extra)
        for k, bias, name, extra in (
            (LIF, pre, "pre", {}),
            (kind, post, "post", {} if kind is LIF else {"learning_rule": rule}),
        )
    )
    dense = LearningDense(
        weights=np.full((len(post), len(pre)), weights), learning_rule=rule, name="plastic"
    )
    c.chain(first, dense, last, rate=0)
    (last.s_out_bap if kind is RewardLIF else last.s_out).connect(dense.s_in_bap)
    return dense, last


def lava_stdp(c, kind=LIF):
    rule = STDPLoihi(1, 4, -2, 10, 10, t_epoch=2, rng_seed=0)
    _bias_driven(c, [25000], [20000], 10000, 1.0, rule, kind)


def lava_stdp_multi(c):
    rule = STDPLoihi(1, 1, -2, 10, 10, t_epoch=1, rng_seed=0)
    _bias_driven(c, [22000, 25000, 26000], [20000, 23000], 10000, 0.0, rule)


def _rewarded(c, pre, post, vth, weights, impulse, eligibility, reward):
    rule = RewardModulatedSTDP(1, 4, -2, 10, 10, impulse, impulse, eligibility, rng_seed=0)
    dense, last = _bias_driven(c, pre, post, vth, weights, rule, RewardLIF)
    given, relay = np.zeros((c.steps, len(post))), Dense(weights=np.eye(len(post)))
    given[33:50] = reward
    c.source(given).connect(relay.s_in)
    relay.a_out.connect(last.a_third_factor_in)
    for name in ("y1", "y2", "y3"):
        getattr(last, f"s_out_{name}").connect(getattr(dense, f"s_in_{name}"))


def _plastic(c, rule, weights=None, feed=(), **options):
    weights = c.weights(7, 11, low=0, high=120) if weights is None else weights
    dense = LearningDense(weights=weights, learning_rule=rule, name="plastic", **options)
    c.chain(
        dense, cells := c.lif(len(weights), vth=700, bias_mant=6000, name="cells"), **dict(feed)
    )
    cells.s_out.connect(dense.s_in_bap)
    return dense


def tags(c):
    """Both tags, signs, a sparse timed term, fractional impulses and a trace without memory."""
    rule = Loihi2FLearningRule(
        dw="2^-3*y0*x1*sgn(t-3) - 3*2^-4*x0*y2*(w+20) + u2*2^-2*(d-90)",
        dt="x0*y1*(x2-5) - 5*y0*x1*x0 - u2*2^-2*t",
        dd="2^-1*y0*y3 - 2^-2*x0*(y0+1)*x1",
        **{"x1_impulse": 20.3, "x1_tau": 7.5, "x2_impulse": 9, "y1_impulse": 11.1, "y1_tau": 12},
        **{"y2_impulse": 30.45, "y2_tau": 4, "y3_impulse": 100, "y3_tau": 30},
        t_epoch=5,
        rng_seed=11,
    )
    _plastic(c, rule, tag_1=c.weights(7, 11), tag_2=c.weights(7, 11, low=0))


def teacher(c):
    """A three-factor rule with signed traces from an input and a source, and a teacher's spikes."""
    rule = Loihi3FLearningRule(
        dw="2^-2*x0*y2 + u0*2^-3*t*y1",
        dt="4*y0*x1 - u0*2^-3*t",
        **{"x1_impulse": 25, "x1_tau": 6, "t_epoch": 3, "rng_seed": 5},
    )
    dense = LearningDense(weights=c.weights(5, 9), learning_rule=rule, name="plastic")
    c.chain(dense, c.lif(5, name="cells"))
    c.feed(dense.s_in_bap, name="teacher")
    c.feed(dense.s_in_y1, 0.6, (-200, 200), name="reward")
    c.source(c.events((5,), 0.8, (-40, 40), steps=17)).connect(dense.s_in_y2)


def graded_traces(c, mode, epoch=4):
    rule = Loihi2FLearningRule(
        dw="2^-4*x0*x1 - 2^-4*y0*x2",
        **{"x1_tau": 20, "x2_impulse": 24, "x2_tau": 5, "t_epoch": epoch, "rng_seed": 3},
    )
    options = {"num_message_bits": 8, "weight_exp": -10, "graded_spike_cfg": GradedSpikeCfg[mode]}
    _plastic(c, rule, feed={"values": (1, 500)}, **options).x1.init = c.weights(11, low=0, high=127)


def inhibitory(c):
    """A long epoch, narrow weights, products that leave 32 bits, and tags at their lowest."""
    rule = STDPLoihi(1, 1, -1, 30, 20, t_epoch=13, rng_seed=7)
    rule.dw_str = "y0*x1*w*w*y1 + 2^-3*x0*y1 - 2^-3*y0*x1"
    rule.dt_str = "2^-2*y0*x1"
    options = {"tag_1": np.full((7, 11), -257)}
    options |= {"sign_mode": SignMode.INHIBITORY, "num_weight_bits": 5, "weight_exp": -4}
    _plastic(c, rule, c.weights(7, 11, low=-255, high=0), **options)


def random_network(c):
    """Layers of any kind, joined in any way, with one connection that learns by a random rule."""
    rng, pick = c.rng, lambda *options: options[c.rng.integers(len(options))]

    def neurons(size):
        shared = {"shape": (size,), "bias_mant": c.weights(size), "bias_exp": pick(0, 3, 5)}
        leaky = {"du": pick(300, 2047, 4095), "dv": pick(0, 200, 4096), "v": pick(0, 0, 999)}
        vth = pick(60, 200, 700)
        return pick(
            partial(LIF, vth=vth, **leaky),
            partial(
                LIFReset, vth=vth, reset_interval=pick(1, 5, 16), reset_offset=pick(0, 3), **leaky
            ),
            partial(TernaryLIF, vth_hi=vth, vth_lo=-vth // 2, **leaky),
            partial(ATRLIF, theta_0=vth, theta_step=rng.uniform(0, 50), delta_v=rng.random()),
        )(**shared)

    def options():
        bits = {"num_weight_bits": pick(8, 8, 6, 3), "num_message_bits": pick(0, 8)}
        return bits | {"weight_exp": pick(-3, -1, 0, 0, 2)}

    def static(*shape):
        weights, waits = (
            c.weights(*shape, low=pick(-300, -90, 0)),
            c.weights(*shape, low=0, high=pick(2, 30)),
        )
        kept = rng.random(shape) < 0.6
        return pick(
            partial(Dense, weights=weights),
            partial(Sparse, weights=csr_matrix(weights * kept)),
            partial(DelayDense, weights=weights, delays=waits),
            partial(
                DelaySparse, weights=csr_matrix(weights * kept), delays=csr_matrix(waits * kept)
            ),
        )(**options(), **pick({}, {"sign_mode": SignMode.MIXED}))

    def text(timed):
        def factor():
            name = pick("x1", "x1", "x2", "y1", "y1", "y2", "y3", "w", "t", "d")
            shifted = f"({name}{rng.integers(-140, 140):+d})"
            return pick(name, name, shifted, "sgn" * (name in "wtd") + shifted)

        def term():
            scale = f"{pick('+', '-')} {rng.integers(1, 8)}*2^{rng.integers(-7, 2)}"
            return "*".join(
                [scale, pick("x0", "y0", timed), *(factor() for _ in range(pick(0, 1, 1, 2, 3)))]
            )

        return " ".join(term() for _ in range(pick(1, 2, 3))).removeprefix("+ ")

    def plastic(*shape):
        kind, timed = pick(Loihi2FLearningRule, Loihi3FLearningRule), pick("u0", "u1", "u3")
        names = ("x1", "x2", "y1", "y2", "y3")[: 5 if kind is Loihi2FLearningRule else 2]
        constants = {f"{name}_impulse": pick(0, 16, 100, rng.uniform(0, 40)) for name in names}
        constants |= {f"{name}_tau": pick(0, 3, 20, rng.uniform(0, 90)) for name in names}
        texts = {key: text(timed) for key in ("dw", *pick((), ("dt",), ("dd",), ("dt", "dd")))}
        rule = kind(**texts, **constants, t_epoch=pick(1, 1, 2, 7, 70), rng_seed=pick(*range(99)))
        mode, low = pick((SignMode.MIXED, -200), (SignMode.EXCITATORY, 0))
        grading = pick(*GradedSpikeCfg, *[GradedSpikeCfg.USE_REGULAR_IMPULSE] * 3)
        weights = c.weights(*shape, low=low)
        dense = LearningDense(
            weights=weights,
            learning_rule=rule,
            sign_mode=mode,
            graded_spike_cfg=grading,
            **options(),
        )
        for name in ("y1", "y2") * (kind is Loihi3FLearningRule):
            c.source(c.events(shape[:1], 0.7, (-150, 150), steps=23)).connect(
                getattr(dense, f"s_in_{name}")
            )
        return dense

    sizes = [pick(1, 5, 9, 70) for _ in range(pick(2, 3, 4))]
    layers, learner, parts = [neurons(size) for size in sizes[1:]], rng.integers(len(sizes) - 1), []
    for k, layer in enumerate(layers):
        parts += [(plastic if k == learner else static)(sizes[k + 1], sizes[k]), layer]
    c.chain(*parts, values=pick((1, 2), (1, 2), (-9, 30)))
    layers[learner].s_out.connect(parts[2 * learner].s_in_bap)
    for _ in range(pick(0, 1, 2)):
        before, after = pick(*layers), pick(*layers)
        join(before, static(after.a_in.size, before.s_out.size), after)


STATIC = two_layers, recurrent, delays, convolutions, periodic_reset, ternary, adaptive, overflow
NETWORKS = {
    **{f.__name__: f for f in (*STATIC, bare_ports, tags, teacher, inhibitory)},
    "lava_stdp": lava_stdp,
    "lava_stdp_learning_lif": partial(lava_stdp, kind=LearningLIF),
    "lava_stdp_multi": lava_stdp_multi,
    "lava_rstdp": lambda c: _rewarded(c, [3600], [3700], 100, 1.0, 16, 0.5, 250),
    "lava_rstdp_multi": lambda c: _rewarded(
        c, [1900, 2500, 1200], [2400, 1600], 90, 0.0, 20, 2.4, 16
    ),
    "overwrite": partial(graded_traces, mode="OVERWRITE"),
    "add_saturating": partial(graded_traces, mode="ADD_WITH_SATURATION", epoch=1),
    "add_wrapping": partial(graded_traces, mode="ADD_WITHOUT_SATURATION"),
}


def build(name):
    seed = name.removeprefix("random") if name not in NETWORKS else 0
    case = Case(int(seed), steps=100 if name.startswith("lava") else 150)
    NETWORKS.get(name, random_network)(case)
    return case
