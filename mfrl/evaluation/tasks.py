"""Which task each run of a report belongs to, and which runs of different tasks are one method."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path

from mfrl.core.errors import InputError
from mfrl.core.parts import GAME
from mfrl.evaluation.methods import (
    UNFINISHED,
    Recipe,
    Sample,
    default_keys,
    is_unfinished,
    labelled,
    note_split_by_code,
    numbered,
)
from mfrl.players.policy import NEEDED_TO_PLAY
from mfrl.runs.directory import read_config

LEARNERS_CODE = {role.replace(" ", "_") for role in NEEDED_TO_PLAY}  # an edit to it makes a new method on any task
TERMS = ("env", GAME, "steps", "minutes", "games", "cycles", "final_cycles")  # on which methods should compete equally
Facts = dict[str, Hashable]  # as `Recipe.facts` gives them


def sort_into_tasks(
    runs: Mapping[Path, str | None], options: Sequence[str], same_code: bool
) -> dict[str, dict[Path, Sample]]:
    """By task, its runs. `runs` has the name, if any, that the user gave to each one's method.

    A task is an environment, with its values of the keys `options`.
    """
    configs, finished = list(map(read_config, runs)), [not is_unfinished(run) for run in runs]
    recipes = [Recipe.of(run, config, same_code) for run, config in zip(runs, configs, strict=True)]
    tasks = _tasks(recipes, options)
    if len(set(tasks)) > 1 or any(runs.values()):
        _note_unequal_terms(recipes, tasks)
    if len(set(tasks)) > 1:
        recipes = _without_tuning(recipes, tasks)
    labels = labelled(recipes, finished)
    if any(runs.values()):
        names = [f"{name}" + f" {UNFINISHED}" * (not done) for name, done in zip(runs.values(), finished, strict=True)]
        _note_pooling(names, labels)
        labels = names
    else:
        note_split_by_code(recipes)
    by_task: dict[str, dict[Path, Sample]] = defaultdict(dict)
    for run, task, sample in zip(runs, tasks, map(Sample, labels, configs, finished), strict=True):
        by_task[task][run] = sample
    return dict(by_task)


def _tasks(recipes: Sequence[Recipe], options: Sequence[str]) -> list[str]:
    """A label for each, with those of `options` in which the runs of its environment differ."""
    environments = [each.keys.get("env.id") or each.keys.get("env.game") or each.keys["env.name"] for each in recipes]
    facts = [each.facts() for each in recipes]
    varied = {name: _varied(own) for name, own in _grouped(environments, facts).items()}
    known = sorted(key for key in set().union(*varied.values()) if not _is_under(key, ["algo", "network"]))
    for option in options:
        if not any(_is_under(key, [option]) for key in known):
            others = f"; the keys that do are {', '.join(known)}" * bool(known)
            raise InputError(f"tasks has {option!r}, which makes no tasks of one environment's runs{others}")
    identities, labels = [], {}
    for environment, recipe, own in zip(environments, recipes, facts, strict=True):
        keys = [key for key in sorted(varied[environment] & own.keys()) if _is_under(key, options)]
        identities.append((environment, *((key, own[key]) for key in keys)))
        labels[identities[-1]] = " ".join([environment, *map(recipe.shown, keys)])
    labels = dict(zip(labels, numbered(labels.values()), strict=True))
    return [labels[identity] for identity in identities]


def _without_tuning(recipes: Sequence[Recipe], tasks: Sequence[str]) -> list[Recipe]:
    """Each with only the keys that set its learner's methods apart within a task. The rest suit it to its task."""
    learners = [each.keys["algo.name"] for each in recipes]
    kept = {}
    for learner, own in _grouped(learners, zip(tasks, recipes, strict=True)).items():
        by_task = _grouped((task for task, _ in own), (recipe for _, recipe in own))
        kept[learner] = _telling_keys(list(by_task.values())) | LEARNERS_CODE | {"algo.name"}
    return [recipe.only(kept[learner]) for learner, recipe in zip(learners, recipes, strict=True)]


def _telling_keys(tasks: Sequence[Sequence[Recipe]]) -> set[str]:
    """Those that vary within one of `tasks`, but for any that training worked out from the others and the task."""
    facts = [[recipe.facts() for recipe in own] for own in tasks]

    def variants(keys: set[str]) -> int:
        return sum(len({tuple(each.get(key, ...) for key in keys) for each in own}) for own in facts)

    keys, usual = set().union(*map(_varied, facts)), [default_keys(own[0].keys) for own in tasks]
    for key in sorted(keys & {key for own in tasks for recipe in own for key in recipe.keys}):
        is_left_open = all(defaults.get(key) in (None, "auto") for defaults in usual)
        values = [{each.get(key, ...) for each in own} for own in facts]
        depends_on_the_task = set().union(*values) not in values
        if is_left_open and depends_on_the_task and variants(keys - {key}) == variants(keys):
            keys.remove(key)
    return keys


def _varied(runs: Sequence[Facts]) -> set[str]:
    return {key for facts in runs for key, _ in facts.items() ^ runs[0].items()}


def _is_under(key: str, options: Sequence[str]) -> bool:
    return any(f"{key}.".startswith(f"{option}.") for option in options)


def _grouped[T](groups: Iterable[str], members: Iterable[T]) -> dict[str, list[T]]:
    grouped = defaultdict(list)
    for group, member in zip(groups, members, strict=True):
        grouped[group].append(member)
    return grouped


def _note_unequal_terms(recipes: Sequence[Recipe], tasks: Sequence[str]) -> None:
    """For when labels may not show it. Each learner trains on the reward that suits it, which is no news."""
    for task, own in _grouped(tasks, (recipe.facts() for recipe in recipes)).items():
        if keys := sorted(key for key in _varied(own) - {"env.rewards"} if _is_under(key, TERMS)):
            print(f"The runs on {task} differ in {', '.join(keys)}. If that makes other tasks, list the keys in tasks")


def _note_pooling(names: Sequence[str], labels: Sequence[str]) -> None:
    for name, own in _grouped(names, labels).items():
        if len(set(own)) > 1:
            print(f"{name} pools runs that differ by more than their seed: {'; '.join(dict.fromkeys(own))}")
