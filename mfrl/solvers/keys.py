"""Every key that the user gives takes effect, or is refused by name."""

from mfrl.core.errors import InputError
from mfrl.games import ContinuousGame, Game, HorizonGame
from mfrl.solvers.config import SolveSettings


def check_keys(settings: SolveSettings, game: Game) -> None:
    _check_choices(settings, game)
    for key in sorted(settings.given):
        if use := _unmet_use(key, settings):
            raise InputError(f"{key} has no effect here: it is for {use}")


def _check_choices(settings: SolveSettings, game: Game) -> None:
    solver, evaluation, embedding = settings.solver, settings.evaluation.name, settings.embedding.name
    timed, continuous = isinstance(game, HorizonGame), isinstance(game, ContinuousGame)
    if solver == "master" and not timed:
        raise InputError("solver=master needs a game with a horizon, as in game=ring")
    if evaluation == "neural" and not continuous:
        raise InputError("evaluation=neural needs continuous states, as in game=crowd; use exact or sampled here")
    if not timed and settings.device not in ("cpu", "auto"):
        raise InputError(f"device={settings.device} needs a game with a horizon; a stationary one runs on the CPU")
    if solver == "master":
        if settings.schedule == "theorem":
            raise InputError("schedule=theorem is for solver=single_loop or mirror_descent")
        return
    if evaluation != "exact" and solver != "single_loop":
        raise InputError(f"solver={solver} solves a model in its inner loop, so it needs evaluation=exact")
    if evaluation != "exact" and timed:
        raise InputError(f"evaluation={evaluation} needs solver=master in a game with a horizon")
    if evaluation != "exact" and settings.schedule == "adaptive":
        raise InputError("schedule=adaptive needs evaluation=exact")
    if embedding == "none":
        raise InputError("embedding=none needs solver=master")
    if embedding != "identity" and not continuous:
        raise InputError(f"embedding={embedding} needs continuous states, as in game=crowd, or solver=master")


def _unmet_use(key: str, settings: SolveSettings) -> str | None:
    """What `key` is for, if these settings are not that."""
    solver, schedule, embedding = settings.solver, settings.chosen_schedule, settings.embedding.name
    match key.split("."):
        case ["damping"] if solver != "damped_fixed_point":
            return "solver=damped_fixed_point"
        case ["beta"] | ["theorem", "c_beta"] if solver != "single_loop":
            return "solver=single_loop"
        case ["schedule" | "alpha" | "alpha_lam" | "eta" | "theorem", *_] if not takes_mirror_steps(settings):
            return "solver=single_loop, mirror_descent or master"
        case ["alpha" | "alpha_lam" | "beta" | "eta"] if schedule != "constant":
            return "schedule=constant"
        case ["alpha_lam"] if settings.alpha is not None:
            return "runs that do not give alpha"
        case ["theorem", _] if schedule != "theorem":
            return "schedule=theorem"
        case ["reward_model", _] if embedding == "identity" or solver == "master":
            return "a continuous game that is seen through an embedding"
        case ["reward_model", "penalty"] if embedding != "neural":
            return "embedding=neural"
        case ["average"] | ["evaluation", "method" | "learning_rate"] if solver == "master":
            return "solvers other than master"
    return None


def takes_mirror_steps(settings: SolveSettings) -> bool:
    return settings.solver in ("single_loop", "mirror_descent", "master")
