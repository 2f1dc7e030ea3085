"""What the languages for neurons and for rules share."""

import inspect
import math
from collections.abc import Callable, Collection
from numbers import Real
from typing import Any, ClassVar, Protocol, SupportsFloat, TypeVar, overload

from neurocomp.draws import MAX_DRAWS, RANDOM_BITS, Draw, Scope, random_bits
from neurocomp.errors import NeurocompError, require
from neurocomp.expr import Expr, symbols_in

_NORMAL_TERMS = 4
_Made = TypeVar("_Made", covariant=True)


class Definition:
    """The first argument of a user's function. It collects what the function declares."""

    _NOISE: ClassVar[Scope]

    def __init__(self) -> None:
        self._draws: list[Draw] = []

    def uniform(self) -> Expr:
        """A random number from 0 up to 1, new in each step and for each neuron or synapse."""
        require(len(self._draws) < MAX_DRAWS // 2, "it draws too many random numbers in a step")
        self._draws.append(random_bits(f"random{len(self._draws)}", self._NOISE))
        return 2.0**-RANDOM_BITS * self._draws[-1].symbol

    def normal(self) -> Expr:
        """Mean 0 and variance 1. It is a sum of four uniform numbers, and so ends at 3.46."""
        total = sum((self.uniform() for _ in range(_NORMAL_TERMS - 1)), self.uniform())
        return math.sqrt(12 / _NORMAL_TERMS) * (total - _NORMAL_TERMS / 2)

    def _used_draws(self, *roots: Expr) -> tuple[Draw, ...]:
        used = symbols_in(*roots)
        return tuple(draw for draw in dict.fromkeys(self._draws) if draw.symbol in used)


class Maker(Protocol[_Made]):
    """What `define` gives. As part of another definition, it is the function that it came from."""

    @overload  # first, so that a number of unknown type is not taken for a definition
    def __call__(self, first: SupportsFloat, /, *args: Any, **kwargs: Any) -> _Made: ...
    @overload
    def __call__(self, within: Definition, /, *args: Any, **kwargs: Any) -> Expr: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> _Made: ...


def as_limits(what: str, given: Any) -> tuple[float, float]:
    try:
        low, high = map(float, given)
    except (TypeError, ValueError):
        raise NeurocompError(f"{what} must be a pair of numbers, not {given!r}") from None
    require(
        -math.inf < low < high < math.inf,
        f"{what} must be finite, the lower one first, not {given}",
    )
    return low, high


def require_new_name(name: object, taken: Collection[str]) -> None:
    require(isinstance(name, str) and name.isidentifier(), f"{name!r} cannot be a variable's name")
    require(name not in taken, f"the name {name!r} is taken")


def arguments_of(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    """All but the first, by name and with their defaults."""
    try:
        bound = inspect.signature(function).bind(None, *args, **kwargs)
    except TypeError as error:
        raise NeurocompError(str(error)) from None
    bound.apply_defaults()
    arguments = dict(list(bound.arguments.items())[1:])
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            arguments |= arguments.pop(name)
        elif name in arguments and isinstance(value := arguments[name], Real):
            require(math.isfinite(value), f"{name} must be finite, not {value}")
        elif isinstance(parameter.default, float) and isinstance(arguments[name], str):
            raise NeurocompError(f"{name} must be a number, not {arguments[name]!r}")
    return arguments


def as_factory(function: Callable[..., Any], make: Callable[..., _Made]) -> Maker[_Made]:
    """`make`, with the name, documentation and parameters of a user's function."""

    def factory(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], Definition):  # as part of another definition
            return function(*args, **kwargs)
        try:
            return make(arguments_of(function, args, kwargs))
        except NeurocompError as error:
            raise type(error)(f"{function.__name__}: {error}") from error

    for key in ("__name__", "__qualname__", "__module__", "__doc__"):
        setattr(factory, key, getattr(function, key))
    parameters = list(inspect.signature(function).parameters.values())[1:]
    vars(factory)["__signature__"] = inspect.Signature(parameters)
    return factory
