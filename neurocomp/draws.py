"""What a neuron or rule is handed anew in each step: random bits, or the tick of an epoch.

Random bits are a hash of the seed, the owner's name, the sample, the model's step and the place.
So they need no state, and are the same in float and fixed point, on any back end or thread count.
"""

import zlib
from dataclasses import dataclass
from typing import Literal

from neurocomp.errors import require
from neurocomp.expr import Expr, Range, symbol

RANDOM_BITS = 24
MAX_DRAWS = 64  # of one neuron or rule

# What has a value of its own. A neuron is "post".
Scope = Literal["shared", "pre", "post", "synapse"]


@dataclass(frozen=True)
class Draw:
    symbol: Expr
    scope: Scope
    every: int = 0  # if set, it is not random, but 1 in each such step of a sample

    def __post_init__(self) -> None:
        require(0 <= self.every < 2**31, f"an epoch cannot be {self.every} steps")


def random_bits(name: str, scope: Scope) -> Draw:
    return Draw(symbol(name, Range(0, 2**RANDOM_BITS - 1, real=False)), scope)


def tick(every: int) -> Draw:
    return Draw(symbol(f"every_{every}", Range(0, 1, real=False)), "shared", every)


def stream_number(seed: int | None, owner: str) -> int:
    return (int(seed or 0) << 32 ^ int(seed or 0) >> 32 ^ zlib.crc32(owner.encode())) % 2**64
