"""The learners, and what a learner of your own builds on."""

from mfrl.core.settings import Schedule
from mfrl.learners.actor_critic import ActorCritic
from mfrl.learners.advantage_q import AdvantageQ
from mfrl.learners.base import Averager, Learner
from mfrl.learners.buffer import Job, StepBuffer
from mfrl.learners.mappo import Mappo
from mfrl.learners.mixing import Qmix, Vdn
from mfrl.learners.q import QLearner
from mfrl.learners.sampling import Rows, Sequences, Teams

__all__ = [
    "ActorCritic",
    "AdvantageQ",
    "Averager",
    "Job",
    "Learner",
    "Mappo",
    "QLearner",
    "Qmix",
    "Rows",
    "Schedule",
    "Sequences",
    "StepBuffer",
    "Teams",
    "Vdn",
]
