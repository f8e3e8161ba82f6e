"""`env=squeeze` as a PettingZoo environment."""

from functools import partial

from mfrl.envs.repeated_view import RepeatedEnv
from mfrl.envs.views import constructors_of

parallel_env, raw_env, env = constructors_of(partial(RepeatedEnv, "squeeze"))
