"""`env=ising` as a PettingZoo environment."""

from functools import partial

from mfrl.envs.pettingzoo.view import constructors_of
from mfrl.envs.repeated.view import RepeatedEnv

parallel_env, raw_env, env = constructors_of(partial(RepeatedEnv, "ising"))
