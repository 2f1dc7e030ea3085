"""`nc.from_lava`: its arguments, the formats of its inputs, and the chip."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from neurocomp import fixed
from neurocomp.errors import NeurocompWarning, UnsupportedError, require, unknown
from neurocomp.lava_import.draft import Draft
from neurocomp.lava_import.ports import Port, is_a
from neurocomp.lava_import.translation import Translation
from neurocomp.placement import place
from neurocomp.profile import Profile, as_profile
from neurocomp.program import Approximation, InputFormat, Program
from neurocomp.program.parts import MAX_PAYLOAD
from neurocomp.storage import PathLike

_Range = tuple[int, int]


def from_lava(
    in_port: Any,
    out_port: Any,
    profile: PathLike | Profile = "loihi2",
    input_range: _Range | Mapping[str, _Range] | None = None,
    reward_neurons: Collection[type] = (),
) -> Program:
    """The program of a fixed-point Lava network, as it was built. The processes are only read.

    A run's input enters at `in_port`, in place of any source there, and its output is what a sink
    on `out_port` records. Either may be a dict of ports by name. `profile` serves placement and
    costs, and changes no result. `reward_neurons` names the user's `LearningLIF` subclasses that
    compute what the `RSTDPLIF` of Lava's three-factor tests does.
    """
    inputs = _named(in_port, "input", "in_port", ("InPort", "OutPort"))
    outputs = _named(out_port, "output", "out_port", ("OutPort", "AbstractVirtualPort"))
    require(
        isinstance(reward_neurons, Collection)
        and all(isinstance(k, type) and is_a(k, "LearningLIF") for k in reward_neurons),
        "reward_neurons takes a list of subclasses of Lava's LearningLIF",
    )
    chip, declared = as_profile(profile), _declared_formats(input_range, list(inputs))
    translation = Translation(inputs, outputs, reward_neurons)
    played = translation.ports.data
    open_inputs = [
        name
        for name in inputs
        if name not in declared
        and (translation.wants_values(name) or not np.isin(played.get(name, 0), (0, 1)).all())
    ]
    draft = translation.translate([*open_inputs, *(n for n in declared if declared[n].graded)])
    findings = translation.findings
    _refuse(findings.problems)
    draft.order()  # a loop of wires would otherwise be reported as an overflow
    formats = _widest_formats(draft, dict.fromkeys(inputs, InputFormat()) | declared, open_inputs)
    _warn_if_running(translation)
    notes = [*findings.notes, *_beyond(chip, draft, formats)]
    program = draft.program(formats, chip, notes)
    try:
        return place(program) if chip.core else program
    except UnsupportedError as error:
        raise UnsupportedError(
            f'{error}\nWith profile="wide" it runs without being placed.'
        ) from None


def _named(given: Any, default: str, argument: str, kinds: tuple[str, ...]) -> dict[str, Port]:
    ports = dict(given) if isinstance(given, Mapping) else {default: given}
    require(ports, f"{argument} names no port")
    for name, port in ports.items():
        require(
            isinstance(name, str) and any(is_a(port, kind) for kind in kinds) and port.process,
            f"{argument} takes an {kinds[0]} of a Lava process, or a dict of such by name, not a "
            f"{type(port).__name__}",
        )
    return ports


def _declared_formats(given: Any, names: list[str]) -> dict[str, InputFormat]:
    ranges = given if isinstance(given, Mapping) else {} if given is None else {names[0]: given}
    formats = {}
    for name, limits in ranges.items():
        if name not in names:
            raise unknown("input", name, names)
        require(
            isinstance(limits, tuple | list)
            and len(limits) == 2
            and all(isinstance(limit, Integral) for limit in limits)
            and fixed.ACTIVATION.low <= limits[0] < limits[1] <= fixed.ACTIVATION.high,
            f"input_range takes the lowest and the highest integer, within ±2**24, not {limits!r}",
        )
        low, high = min(int(limits[0]), 0), max(int(limits[1]), 0)
        formats[name] = InputFormat() if (low, high) == (0, 1) else _whole(low, high)
    return formats


def _whole(low: int, high: int) -> InputFormat:
    return InputFormat(True, 1.0, low, high, is_exact=True)


def _widest_formats(
    draft: Draft, known: dict[str, InputFormat], open_inputs: list[str]
) -> dict[str, InputFormat]:
    """Lava checks no payload's width, so an input may be as wide as no sum can overflow with."""
    for bits in range(MAX_PAYLOAD.bit_length(), 0, -1):
        formats = known | dict.fromkeys(open_inputs, _whole(1 - 2**bits, 2**bits - 1))
        if not (problems := draft.overflows(formats)[0]):
            break
    _refuse(problems)
    return formats


def _refuse(problems: list[str]) -> None:
    if problems:
        raise UnsupportedError("\n  ".join(["this Lava network cannot be carried", *problems]))


def _warn_if_running(translation: Translation) -> None:
    if any(getattr(process.runtime, "_is_started", False) for process in translation.processes):
        warnings.warn(
            "the Lava network has been started; the program has the values that it was built with",
            NeurocompWarning,
            stacklevel=3,
        )


def _beyond(
    chip: Profile, draft: Draft, formats: Mapping[str, InputFormat]
) -> Iterator[Approximation]:
    """What Lava's CPU models run, and so does the program, but the chip would not."""
    limits = chip.synapse
    for edge in draft.edges:
        s, form = edge.synapses, formats.get(edge.source.name, InputFormat())
        excess = {
            "weight_exp": not limits.min_exponent <= s.exponent <= limits.max_exponent,
            "delay": s.delay > limits.max_delay,
            "weight": np.abs(s.mantissas).max() > 2**fixed.WEIGHT_BITS,
            "graded input": chip.spike.payload_bits < 2
            and (form.graded or edge.source.signal == "membrane"),
        }
        for what in (what for what in excess if excess[what]):
            yield Approximation(edge.name, f"its {what} is simulated, but is beyond {chip.name}")
