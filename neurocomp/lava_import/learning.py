"""The rule of a `LearningDense`, from the products that Lava has parsed its text into."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from neurocomp import fixed
from neurocomp.errors import NeurocompError
from neurocomp.lava_import.ports import is_a
from neurocomp.lava_import.settings import Settings
from neurocomp.rules.engine import FRACTION_BITS, Term, TraceName
from neurocomp.rules.imported import Grading, ImportedRule, ImportedTrace, Port
from neurocomp.storage import frozen


def read_rule(
    s: Settings, mode: fixed.SignMode, fed: list[str]
) -> tuple[ImportedRule | None, dict[str, np.ndarray]]:
    """With the starting values of its slow variables."""
    given = s.given("learning_rule")
    is_three_factor = is_a(given, "Loihi3FLearningRule")
    if not is_three_factor and not is_a(given, "Loihi2FLearningRule"):
        s.refuse("its rule sees no post spikes; use Loihi2FLearningRule or Loihi3FLearningRule")
        return None, {}
    ports = tuple(port for port in get_args(Port) if f"s_in_{port}" in fed)
    if not is_three_factor and set(ports) - {"bap"}:
        s.refuse("a two-factor rule never reads s_in_y1 to s_in_y3, so Lava hangs if they are fed")
    for key in (key for key in ("x0", "tx", "y0", "ty") if np.any(s.given(key))):
        s.refuse(f"{key} must start at 0")

    changes = {
        target[1]: tuple(_term(s, p, given.decimate_exponent) for p in series.products)
        for target, series in given.active_product_series.items()
    }
    traces = []
    for name in get_args(TraceName):
        impulse, tau = (float(getattr(given, f"{name}_{key}")) for key in ("impulse", "tau"))
        is_sent = is_three_factor and name.startswith("y")
        slow = bool(np.any(s.given(name))) and not is_sent
        # A graded x1 may decide what counts as a spike.
        is_graded = name == "x1" and s.given("graded_spike_cfg")
        if impulse or slow or is_graded or name in given.active_traces:
            traces.append(ImportedTrace(name, impulse, tau, slow))
    epoch = int(s.integers("t_epoch", (), (1, 2**30), given.t_epoch))
    grading = get_args(Grading)[s.integer("graded_spike_cfg", (0, 3))]
    try:
        rule = ImportedRule(changes, tuple(traces), epoch, mode, int(given.rng_seed), ports)
    except NeurocompError as error:
        s.refuse(str(error))
        return None, {}
    rule = replace(rule, is_three_factor=is_three_factor, grading=grading)
    state = {}
    for symbol in (v.symbol for v in rule.plasticity.variables if v.slow):
        shape = getattr(s.process, symbol.name).shape
        state[symbol.name] = frozen(s.integers(symbol.name, shape, symbol.range, is_cast=True))
    return rule, state


def _term(s: Settings, product: Any, decimation: int | None) -> Term:
    factors = tuple(
        (
            f"sgn({factor.state_var})" if factor.is_sgn else factor.state_var,
            int(s.integers(f"the offset of {factor.state_var}", (), fixed.ACTIVATION, offset)),
        )
        for factor in product.factors
        for offset in [factor.const or 0]
    )
    gate = f"u{decimation}" if product.dependency == "u" else product.dependency
    return Term(int(product.s_mantissa), int(product.s_exp) - FRACTION_BITS, gate, factors)
