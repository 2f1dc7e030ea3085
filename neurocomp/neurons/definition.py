"""What a neuron model consists of, in float or in integers."""

from dataclasses import dataclass, field
from typing import Literal

from neurocomp.errors import require
from neurocomp.expr import Expr, const, symbols_in
from neurocomp.expr.printing import equation


@dataclass(frozen=True)
class State:
    """A variable that starts at zero and takes the value of `update` at the end of each step."""

    symbol: Expr
    update: Expr


@dataclass(frozen=True)
class Parameter:
    """A constant per neuron. Its unit tells the compiler how to turn it into an integer."""

    symbol: Expr
    unit: Literal["voltage", "fraction", "integer"]


@dataclass(frozen=True)
class Neuron:
    """One time step. Every expression reads the input and the state of the step before."""

    name: str
    input: Expr
    states: tuple[State, ...]
    parameters: tuple[Parameter, ...]
    spike: Expr
    voltage: Expr  # with this step's reset applied
    membrane: Expr  # what snntorch returns as `mem`, where a delayed reset is still to come
    overflow: Expr = field(default_factory=lambda: const(0))
    options: tuple[tuple[str, str | bool], ...] = ()

    def __post_init__(self) -> None:
        declared = [self.input, *(v.symbol for v in self.states), *self.parameter_symbols]
        results = [self.spike, self.voltage, self.membrane, self.overflow, *self.updates]
        require(
            all(s.op == "symbol" for s in declared)
            and len({s.name for s in declared}) == len(declared)
            and symbols_in(*results) <= set(declared),
            f"neuron {self.name!r} must declare each of its symbols once",
        )
        require(self.spike.op == "greater", f"neuron {self.name!r} must spike on a comparison")

    @property
    def updates(self) -> list[Expr]:
        return [state.update for state in self.states]

    @property
    def parameter_symbols(self) -> list[Expr]:
        return [parameter.symbol for parameter in self.parameters]

    @property
    def probes(self) -> dict[str, Expr]:
        """What a run can record besides spikes."""
        return {"voltage": self.voltage, "membrane": self.membrane, "input": self.input}

    def equations(self) -> list[str]:
        names = {state.update: f"{state.symbol.name}'" for state in self.states}
        names[self.spike] = "spike"
        return [f"{name} = {equation(expr, names)}" for expr, name in names.items()]
