"""Runs that differ only by seed are one method, which is labelled by the keys in which it differs from the others."""

import json
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from mfrl.core.composition import compose, is_offered
from mfrl.core.settings import flatten
from mfrl.runs.directory import read_config, read_summary

NOT_THE_METHOD = ("seed", "run_dir", "plugins", "checkpoint_seconds", "report_seconds", "snapshots")
MOST_KEYS, DIGEST_SHOWN, UNFINISHED = 4, 6, "(unfinished)"
SPLIT_BY_CODE = "Some runs are kept apart only because their code differs, or is not known: same_code=true pools them"
Keys = dict[str, Any]


class Sample(NamedTuple):
    """A run, as one seed of a method."""

    method: str  # the label, which runs share only if they are seeds of one method
    config: dict[str, Any]
    finished: bool


class Code(NamedTuple):
    """One of a config's `parts`."""

    role: str
    name: str
    version: tuple[str, ...] | Path  # its digests, oldest first. If they are unknown, the run, which equals no other

    @property
    def shown(self) -> str:
        return self.version.name if isinstance(self.version, Path) else "+".join(d[:DIGEST_SHOWN] for d in self.version)


class Recipe(NamedTuple):
    keys: Keys
    code: tuple[Code, ...]

    @classmethod
    def of(cls, run: Path, config: Mapping[str, Any], same_code: bool) -> Self:
        keys = flatten({key: value for key, value in config.items() if key not in (*NOT_THE_METHOD, "parts")})
        code = []
        for part in config.get("parts", ()):
            digests = () if same_code else (*part.get("earlier", ()), part["digest"])
            version = run.resolve() if None in digests else digests
            code.append(Code(part["role"].replace(" ", "_"), part["name"], version))
        return cls(keys, tuple(code))

    def implies(self, code: Code) -> bool:
        """Whether one of its keys has that name."""
        return any(code.name in (value if isinstance(value, list) else [value]) for value in self.keys.values())

    def identity(self, versions: bool) -> Hashable:
        names = frozenset(each[:2] for each in self.code if not self.implies(each))
        return _frozen(self.keys), names, frozenset(each for each in self.code if versions and each.version)

    def facts(self) -> dict[str, Hashable]:
        """Its keys, and its code by role."""
        code = {each.role: frozenset(own for own in self.code if own.role == each.role) for each in self.code}
        return {key: _frozen(value) for key, value in self.keys.items()} | code

    def shown(self, fact: str) -> str:
        code = [each.name + f"@{each.shown}" * bool(each.version) for each in self.code if each.role == fact]
        return f"{fact}={','.join(code) or _text(self.keys[fact])}"

    def only(self, facts: Container[str]) -> "Recipe":
        keys = {key: value for key, value in self.keys.items() if key in facts}
        return Recipe(keys, tuple(each for each in self.code if each.role in facts))


class Tally:
    """How many methods have each key, and each value of it."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self.values: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, keys: Keys) -> None:
        # A key that is null in one method may hold keys in another.
        sections = {key.rsplit(".", depth)[0]: "{...}" for key in keys for depth in range(1, key.count(".") + 1)}
        for key, value in (sections | keys).items():
            self.totals[key] += 1
            self.values[key][_text(value)] += 1


def is_unfinished(run: Path | None) -> bool:
    return run is not None and not read_summary(run).get("finished")


def as_samples(runs: Sequence[Path], same_code: bool = False) -> list[Sample]:
    """One for each of `runs`. With `same_code`, the digests of their code are ignored."""
    configs, finished = list(map(read_config, runs)), [not is_unfinished(run) for run in runs]
    recipes = [Recipe.of(run, config, same_code) for run, config in zip(runs, configs, strict=True)]
    note_split_by_code(recipes)
    return list(map(Sample, labelled(recipes, finished), configs, finished))


def note_split_by_code(recipes: Sequence[Recipe]) -> None:
    without, with_digests = ({recipe.identity(versions) for recipe in recipes} for versions in (False, True))
    if len(without) < len(with_digests):
        print(SPLIT_BY_CODE)


def labelled(recipes: Sequence[Recipe], finished: Sequence[bool]) -> list[str]:
    """The label of each run's method."""
    methods = [(recipe.identity(versions=True), done) for recipe, done in zip(recipes, finished, strict=True)]
    variants = {identity: recipe for (identity, _), recipe in zip(methods, recipes, strict=True)}
    stems, unique = dict(zip(variants, _labels(list(variants.values())), strict=True)), dict.fromkeys(methods)
    labels = numbered(stems[identity] + f" {UNFINISHED}" * (not done) for identity, done in unique)
    label_of = dict(zip(unique, labels, strict=True))
    return [label_of[method] for method in methods]


def numbered(labels: Iterable[str]) -> list[str]:
    """The second of two equal labels gains "(2)"."""
    unique: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for label in labels:
        free = label
        while free in unique:
            repeats[label] += 1
            free = f"{label} ({repeats[label] + 1})"
        unique[free] = None
    return list(unique)


def _frozen(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _frozen(each)) for key, each in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _labels(recipes: Sequence[Recipe]) -> list[str]:
    everyone, namesakes = Tally(), defaultdict[str, Tally](Tally)
    users: Counter[tuple[str, str]] = Counter()
    versions: dict[tuple[str, str], set[frozenset]] = defaultdict(set)
    for keys, code in recipes:
        everyone.add(keys)
        namesakes[keys["algo.name"]].add(keys)
        for part in {each[:2] for each in code}:
            users[part] += 1
            versions[part].add(frozenset(each.version for each in code if each[:2] == part))
    labels = []
    for recipe in recipes:
        keys, words = recipe.keys, [recipe.keys["algo.name"]]
        for each in recipe.code:
            if len(versions[each[:2]]) > 1:
                words.append(f"{each.role}={each.name}@{each.shown}")
            elif users[each[:2]] < len(recipes) and not recipe.implies(each):
                words.append(f"{each.role}={each.name}")
        labels.append(" ".join([*words, *_differences(keys, namesakes[keys["algo.name"]], everyone)]))
    return labels


def _differences(own: Keys, namesakes: Tally, everyone: Tally) -> list[str]:
    """What follows from the learner goes without saying, and so does a value that most of its peers share."""
    usual, shown = default_keys(own), []
    for key, value in own.items():
        is_unusual = len(namesakes.values[key]) == 1 and key != "algo.name" and usual.get(key, ...) != value
        peers = everyone if is_unusual else namesakes
        if 2 * peers.values[key][_text(value)] <= peers.totals[key]:
            shown.append(f"{key}={_text(value)}")
    return shown[:MOST_KEYS] + [f"and {len(shown) - MOST_KEYS} more"] * (len(shown) > MOST_KEYS)


def default_keys(own: Keys) -> Keys:
    """What conf/ gives to a run with the learner and the environment of `own`."""
    names = {group: own.get(f"{group}.name") for group in ("algo", "env")}
    groups = [f"{group}={name}" for group, name in names.items() if is_offered(group, name)]
    usual = flatten(compose("train", groups))
    return usual | {"self_play.past_share": usual["self_play.past_share"] or 0}


def _text(value: Any) -> str:
    """As it would be typed."""
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value)
