"""How many agents play at a time, and how large a batch is: what suits the budget, and what the memory allows."""

import math
from typing import NamedTuple

import torch

from mfrl.core.machine import free_memory
from mfrl.envs.observers import Observer
from mfrl.envs.worlds import Worlds
from mfrl.learners.base import LEARNERS, Learner
from mfrl.learners.buffer import Job
from mfrl.training.communicator import ranks_on_this_machine
from mfrl.training.config import Budget, Sizes, TrainConfig

H100_PROCESSORS, AMPLE_GPU_BYTES = 132, 24e9
SMALL_BUDGET = 20e6  # agent-steps, up to which a GPU has the CPU's usual sizes
CPU_RATE, GPU_RATE, GAME_CYCLES = 100e3, 30e6, 50  # guesses, which turn minutes and games into agent-steps
LEAST_GROWTH, MOST_GROWTH = 0.5, 4  # of a CPU's batch. Below that, an update's fixed cost outweighs its samples'
WORLDS_EXPONENT = 1.5  # the worlds grow as this power of the batch
USABLE, STEPS_THAT_MATTER = 0.5, 32  # the share of the free memory, and the steps that a buffer must hold
WORKING_STEPS = 3  # observing and acting take about as much memory as this many stored steps


class Trial(NamedTuple):
    """The job for one agent, which shows what the whole would need and which keys it would ignore."""

    worlds: Worlds
    observer: Observer
    learners: list[Learner]

    @property
    def steps_to_hold(self) -> int:
        return min(self.learners[0].buffer.steps_wanted, STEPS_THAT_MATTER)

    def slots_in(self, memory_mb: float, steps: int) -> int:
        return int(memory_mb * 1e6 / (steps * self.learners[0].buffer.row_bytes))

    def bytes_per_slot(self, steps: int) -> int:
        return (steps + WORKING_STEPS) * self.learners[0].buffer.row_bytes + self.observer.working_bytes

    def room(self, memory_mb: float, steps: int, processes: int = 1) -> float:
        """The slots for which each of the `processes` on its device can hold `steps`."""
        free = USABLE * free_memory(self.worlds.device) / processes
        return min(self.slots_in(memory_mb, steps), free / self.bytes_per_slot(steps))


def try_out(config: TrainConfig, miniature: Worlds) -> Trial:
    algo, device = config.algo, miniature.device
    learner_class, first = LEARNERS[algo.learner], torch.zeros(1, dtype=torch.int64, device=device)
    observer = miniature.observer(learner_class.Model.neighbourhood_for(algo))
    job = Job(first, miniature, observer, observer.observe(miniature).inputs(first), 1, memory_mb=1e9)
    specs = observer.spec.each(1 if config.self_play.shared else len(miniature.team_names))
    with torch.random.fork_rng(devices=[]):
        models = [learner_class.Model(spec, algo, config.network).to(device) for spec in specs]
        return Trial(miniature, observer, [learner_class(algo, model, job) for model in models])


def for_the_cpu(config: TrainConfig, trial: Trial, agents: int, ranks: int) -> Sizes:
    """A short budget needs more updates and more games than the usual sizes leave. A long one can save time."""
    usual, agent_steps = _usual(config, trial), _agent_steps(config.budget, agents, ranks, CPU_RATE)
    if not usual.budgets or math.isinf(agent_steps):
        return usual
    shortest, longest = sorted(usual.budgets)
    nearest = min(max(agent_steps, shortest), longest)
    growth = min(max((agent_steps / nearest) ** 0.5, LEAST_GROWTH), MOST_GROWTH)
    steps = trial.learners[0].buffer.steps_wanted
    room = trial.room(config.memory_mb or usual.memory_mb, steps, ranks_on_this_machine(ranks))
    slots = min(usual.agents * growth**WORLDS_EXPONENT, max(room // agents * agents, usual.agents))
    return usual.model_copy(update={"agents": math.ceil(slots), "batch_size": math.ceil(usual.batch_size * growth)})


def for_the_card(config: TrainConfig, trial: Trial, agents: int, ranks: int) -> Sizes:
    """From the CPU's sizes up to the card's, as far as the budget leaves as many updates, and the memory allows."""
    least, most = _usual(config, trial), config.sizes["cuda"]
    card = torch.cuda.get_device_properties(trial.worlds.device)
    share = min(card.multi_processor_count / H100_PROCESSORS, card.total_memory / AMPLE_GPU_BYTES, 1)
    growth = max(_agent_steps(config.budget, agents, ranks, GPU_RATE * share) / SMALL_BUDGET, 1) ** 0.5

    memory_mb = config.memory_mb or max(most.memory_mb * share, least.memory_mb)
    wanted = min(least.agents * growth**WORLDS_EXPONENT, most.agents * share)
    slots = max(min(wanted, trial.room(memory_mb, trial.steps_to_hold)), least.agents)
    batch_size = max(min(least.batch_size * growth, most.batch_size * share, slots / 2), least.batch_size)
    return Sizes(agents=int(slots), batch_size=int(batch_size), memory_mb=memory_mb)


def _usual(config: TrainConfig, trial: Trial) -> Sizes:
    sizes = config.sizes["cpu"]
    return sizes.model_copy(update={"agents": min(sizes.agents, trial.slots_in(sizes.memory_mb, trial.steps_to_hold))})


def _agent_steps(budget: Budget, agents: int, ranks: int, rate: float) -> float:
    """About how many one rank will play, at `rate` a second. Infinite if only `cycles` ends the run."""
    ends = (budget.steps, 1 / ranks), (budget.games, agents * GAME_CYCLES / ranks), (budget.minutes, 60 * rate)
    return min((amount * each for amount, each in ends if amount), default=math.inf)
