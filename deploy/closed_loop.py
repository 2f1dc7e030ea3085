"""An agent on a track sees where it is, and each spike of its two neurons moves it a place.

A move towards the middle is rewarded, and one away from it punished. Once there, it starts anew.
"""

import numpy as np

import neurocomp as nc

PLACES, STEPS, SENSORS = 9, 6000, 8  # the last for each place
GOAL = PLACES // 2

arrivals: list[int] = []  # the steps in which it reached the goal


def build() -> nc.Network:
    circuit = nc.Circuit()
    motors = circuit.population("motors", 2, nc.neurons.escape(0.5, threshold=1.5, width=0.3))
    rule = nc.rules.reward_modulated(
        0.02, a_minus=0, tau_plus=2, tau_eligibility=2, bounds=(0, 0.5)
    )
    weights = np.full((2, PLACES * SENSORS), 0.15)
    circuit.connect(circuit.input("place", PLACES * SENSORS), motors, weights, name="w", rule=rule)
    return circuit.build()


def episode(program: nc.Program, seed: int) -> dict[str, np.ndarray]:
    """Closes the loop, and gives what the agent was sent. A host that replays this must fire the
    same spikes, and so would have earned the same input."""
    runner, rng = nc.Runner(program, learn=True, seed=seed), np.random.default_rng(seed)
    seen, rewards = np.zeros((STEPS, 1, PLACES, SENSORS), bool), np.zeros((STEPS + 1, 1, 1))
    place = 0
    for step in range(STEPS):
        seen[step, 0, place] = rng.random(SENSORS) < 0.2
        ((left, right),) = runner.step({"place": seen[step], "reward": rewards[step]})
        rewards[step + 1] = np.sign(GOAL - place) * (right - left)
        place = int(np.clip(place + right - left, 0, PLACES - 1))
        if place == GOAL:
            arrivals.append(step)
            place = rng.choice([0, PLACES - 1])
    return {"place": seen, "reward": rewards[:-1]}


def check() -> dict[str, float]:
    early, *_, late = np.histogram(arrivals, 6, (0, STEPS))[0]
    return {
        "goals in the first 1,000 steps": early,
        "in the last 1,000": late,
        "passed": late > 3 * early and late > 20,
    }
