"""The ways in which synapses may be stored, and which of them are worth trying."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from neurocomp.placement.model import Bundle, learning_bits, synapse_bits
from neurocomp.program import Program, Synapses
from neurocomp.program.parts import Storage

Storages = tuple[Storage, ...]  # one for each of a program's synapses


def allowed_storages(program: Program, synapses: Synapses) -> Storages:
    """Weights that learn need a place even while they are zero, and no other weight may get one."""
    wiring = program.wiring(synapses)
    can_share = program.profile.synapse.shared_kernels and not learning_bits(synapses, "synapse")
    shared: Storages = ("shared",) if wiring.windows and can_share else ()
    if synapses.rule:
        return shared or (("sparse",) if wiring.kind == "sparse" else ("dense",))
    return ("dense", "sparse", *shared)


def _cheapest_first(program: Program, synapses: Synapses) -> list[Storage]:
    if len(allowed := allowed_storages(program, synapses)) == 1:
        return list(allowed)
    wiring, mantissas = program.wiring(synapses), synapses.mantissas
    ports, used = program.layer(synapses.target).ports, int(np.count_nonzero(mantissas))
    if wiring.kind == "sparse":
        counts: dict[Storage, float] = {"dense": ports * program.sources(synapses), "sparse": used}
    else:
        repeats = np.count_nonzero(wiring.filters(mantissas) >= 0) / len(mantissas)
        counts = {
            "dense": mantissas.size * repeats,
            "sparse": used * repeats,
            "shared": mantissas.size,
        }
    return sorted(
        allowed,
        key=lambda storage: counts[storage] * synapse_bits(program, synapses, storage),
    )


def usual_storages(program: Program) -> Iterator[Storages]:
    """The one with the fewest bits, then one that saves axons by leaving out zeros."""
    cheapest = tuple(_cheapest_first(program, synapses)[0] for synapses in program.synapses)
    yield cheapest
    without_zeros: Storages = tuple(
        "sparse" if kind == "dense" and not s.rule and _has_gaps(program, s) else kind
        for s, kind in zip(program.synapses, cheapest, strict=True)
    )
    if without_zeros != cheapest:
        yield without_zeros


def _has_gaps(program: Program, synapses: Synapses) -> bool:
    return program.wiring(synapses).kind == "sparse" or not synapses.mantissas.all()


def alternatives(bundle: Bundle) -> list[Bundle]:
    """The bundle in each storage that no other beats on every core, the cheapest first."""
    program, parts = bundle.program, [synapses for synapses, _ in bundle.parts]
    kept = list[Bundle]()
    for storage in product(*(_cheapest_first(program, synapses) for synapses in parts)):
        new = Bundle(program, list(zip(parts, storage, strict=True)))
        if not any(_is_never_worse(old, new) for old in kept):
            kept = [*(old for old in kept if not _is_never_worse(new, old)), new]
    return kept


def _is_never_worse(one: Bundle, other: Bundle) -> bool:
    (own, shared), (other_own, other_shared) = one.bytes_by_port, other.bytes_by_port
    is_smaller = (own <= other_own).all() and (own + shared <= other_own + other_shared).all()
    return bool(is_smaller) and saves_axons(one) >= saves_axons(other)


def saves_axons(bundle: Bundle) -> bool:
    """A convolution has the axons of its windows, whatever its weights."""
    program = bundle.program
    return (
        bundle.is_sparse
        and not program.wiring(bundle.first).windows
        and all(_has_gaps(program, synapses) for synapses, _ in bundle.parts)
    )
