"""The rules that ship with neurocomp. Times are in steps, and rates in spikes a step."""

from neurocomp.errors import require
from neurocomp.expr import Expr, exp, maximum
from neurocomp.rules.language import Synapse, define

Bounds = tuple[float, float]


def _pairs(s: Synapse, tau_plus: float, tau_minus: float, nearest: bool) -> tuple[Expr, Expr]:
    """Pre before post, and post before pre. A pre spike in the same step counts as the cause."""
    x, y = s.trace(s.pre, tau_plus, nearest=nearest), s.trace(s.post, tau_minus, nearest=nearest)
    return s.post * x, s.pre * s.before(y)


def _activities(s: Synapse, tau: float | None) -> tuple[Expr, Expr]:
    x, y = s.pre_activity, s.post_activity
    return (x, y) if tau is None else (s.average(x, tau), s.average(y, tau))


@define
def stdp(
    s: Synapse,
    a_plus: float = 0.01,
    a_minus: float = 0.012,
    tau_plus: float = 20.0,
    tau_minus: float = 20.0,
    bounds: Bounds = (0.0, 1.0),
    nearest: bool = False,
) -> Expr:
    """Additive pair STDP (Song, Miller and Abbott 2000). `a_minus` is the size of depression."""
    causal, acausal = _pairs(s, tau_plus, tau_minus, nearest)
    return a_plus * causal - a_minus * acausal


@define
def multiplicative_stdp(
    s: Synapse,
    a_plus: float = 0.02,
    a_minus: float = 0.021,
    tau_plus: float = 20.0,
    tau_minus: float = 20.0,
    bounds: Bounds = (0.0, 1.0),
    mu: float = 1.0,
    nearest: bool = False,
) -> Expr:
    """Changes shrink with the distance to the bound, to the power `mu` (Gütig et al. 2003)."""
    causal, acausal = _pairs(s, tau_plus, tau_minus, nearest)
    share = (s.w - bounds[0]) / (bounds[1] - bounds[0])
    return a_plus * causal * (1 - share) ** mu - a_minus * acausal * share**mu


@define
def power_law_stdp(
    s: Synapse,
    rate: float = 0.01,
    alpha: float = 1.5,
    mu: float = 0.4,
    tau: float = 20.0,
    bounds: Bounds = (0.0, 1.0),
) -> Expr:
    """Potentiation grows as `w**mu`, depression as `w` (Morrison, Aertsen and Diesmann 2007)."""
    causal, acausal = _pairs(s, tau, tau, nearest=False)
    return rate * causal * s.w**mu - rate * alpha * acausal * s.w


@define
def triplet(
    s: Synapse,
    a2_plus: float = 5e-10,
    a3_plus: float = 6.2e-3,
    a2_minus: float = 7e-3,
    a3_minus: float = 2.3e-4,
    tau_plus: float = 16.8,
    tau_minus: float = 33.7,
    tau_x: float = 101.0,
    tau_y: float = 125.0,
    bounds: Bounds = (0.0, 1.0),
    nearest: bool = False,
) -> Expr:
    """Pfister and Gerstner 2006. The defaults are their fit to cortex, for steps of 1 ms."""
    causal, acausal = _pairs(s, tau_plus, tau_minus, nearest)
    r2, o2 = s.trace(s.pre, tau_x, nearest=nearest), s.trace(s.post, tau_y, nearest=nearest)
    potentiation = causal * (a2_plus + a3_plus * s.before(o2))
    return potentiation - acausal * (a2_minus + a3_minus * s.before(r2))


@define
def hebb(
    s: Synapse, rate: float = 0.01, tau: float | None = None, bounds: Bounds = (0.0, 1.0)
) -> Expr:
    """`rate * x * y`. With `tau`, here and below, activities are averaged first, as spikes need."""
    x, y = _activities(s, tau)
    return rate * x * y


@define
def oja(
    s: Synapse, rate: float = 0.01, tau: float | None = None, bounds: Bounds = (-1.0, 1.0)
) -> Expr:
    """Finds the first principal component, with norm 1 (Oja 1982)."""
    x, y = _activities(s, tau)
    return rate * y * x - rate * y**2 * s.w


@define
def anti_hebb(
    s: Synapse,
    rate: float = 0.01,
    target: float = 0.0,
    tau: float | None = None,
    bounds: Bounds = (-1.0, 0.0),
) -> Expr:
    """Inhibits until the mean of `x * y` is `target**2` (Földiák 1990)."""
    x, y = _activities(s, tau)
    return -rate * (x * y - target**2)


@define
def bcm(
    s: Synapse,
    rate: float = 0.01,
    target: float = 1.0,
    tau_theta: float = 500.0,
    tau: float | None = None,
    bounds: Bounds = (0.0, 1.0),
) -> Expr:
    """Bienenstock, Cooper and Munro 1982. The threshold slides with the mean of `y**2 / target`."""
    x, y = _activities(s, tau)
    theta = s.average(y**2 / target, tau_theta, name="theta", slow=True, start=target)
    return rate * x * (y * (y - s.before(theta)))


@define
def inhibitory(
    s: Synapse,
    rate: float = 0.01,
    target: float = 0.005,
    tau: float = 20.0,
    bounds: Bounds = (-1.0, 0.0),
) -> Expr:
    """Negative weights that hold the neuron near the rate `target` (Vogels et al. 2011)."""
    causal, acausal = _pairs(s, tau, tau, nearest=False)
    return -rate * (causal + acausal - 2 * target * tau * s.pre)


@define
def voltage(
    s: Synapse,
    a_ltp: float = 0.02,
    a_ltd: float = 0.01,
    theta_minus: float = 0.0,
    theta_plus: float = 0.7,
    tau_x: float = 15.0,
    tau_minus: float = 10.0,
    tau_plus: float = 7.0,
    bounds: Bounds = (0.0, 1.0),
) -> Expr:
    """Clopath et al. 2010, with voltages in the model's units and filters read a step late."""
    x = s.average(s.pre, tau_x)
    # `before` has decayed once more than the last step's average.
    slow, fast = (
        s.before(s.average(s.voltage, tau)) * exp(1 / tau) for tau in (tau_minus, tau_plus)
    )
    depolarised = maximum(s.voltage - theta_plus, 0) * maximum(fast - theta_minus, 0)
    return a_ltp * x * depolarised - a_ltd * s.pre * maximum(slow - theta_minus, 0)


@define
def calcium(
    s: Synapse,
    c_pre: float = 1.0,
    c_post: float = 2.0,
    theta_d: float = 1.0,
    theta_p: float = 1.3,
    gamma_d: float = 200.0,
    gamma_p: float = 321.808,
    tau_calcium: float = 20.0,
    tau: float = 150_000.0,
    noise: float = 0.0,
    bounds: Bounds = (0.0, 1.0),
) -> Expr:
    """Graupner and Brunel 2012, for steps of 1 ms, without their delay of presynaptic calcium."""
    require(tau > 0, f"tau must be above zero, not {tau}")
    c = c_pre * s.trace(s.pre, tau_calcium) + c_post * s.trace(s.post, tau_calcium)
    width = bounds[1] - bounds[0]
    rho, up, down = (s.w - bounds[0]) / width, c > theta_p, c > theta_d
    drift = gamma_p * (1 - rho) * up - gamma_d * rho * down - rho * (1 - rho) * (0.5 - rho)
    spread = noise * tau**0.5 * (down + (2**0.5 - 1) * up)
    return width / tau * (drift + spread * s.normal())


@define
def reward_modulated(
    s: Synapse,
    rate: float = 0.01,
    a_minus: float = 1.2,
    tau_plus: float = 20.0,
    tau_minus: float = 20.0,
    tau_eligibility: float = 200.0,
    bounds: Bounds = (0.0, 1.0),
) -> Expr:
    """STDP marks a synapse, and the factor `reward` makes a change of that (Izhikevich 2007)."""
    causal, acausal = _pairs(s, tau_plus, tau_minus, nearest=False)
    eligibility = s.trace(causal - a_minus * acausal, tau_eligibility, name="eligibility")
    return rate * s.factor("reward") * eligibility


@define
def delta(
    s: Synapse, rate: float = 0.01, tau: float | None = None, bounds: Bounds = (-1.0, 1.0)
) -> Expr:
    """Moves each neuron's activity toward the factor `target` (Widrow and Hoff 1960)."""
    x, error = s.pre_activity, s.factor("target", per_neuron=True) - s.post_activity
    return rate * (x * error if tau is None else s.average(x, tau) * s.average(error, tau))


@define
def trace_rule(
    s: Synapse, rate: float = 0.02, tau: float = 5.0, bounds: Bounds = (0.0, 1.0)
) -> Expr:
    """Binds inputs that follow each other in time to one neuron (Földiák 1991)."""
    return rate * s.average(s.post_activity, tau) * (s.pre_activity - s.w)


@define
def homeostasis(
    s: Synapse,
    rate: float = 0.01,
    target: float = 0.02,
    tau: float = 1000.0,
    bounds: Bounds = (0.0, 1.0),
) -> Expr:
    """Scales a neuron's weights until its mean activity is `target` (van Rossum et al. 2000)."""
    mean = s.average(s.post_activity, tau, name="mean", slow=True, start=target)
    return rate * (target - mean) * s.w
