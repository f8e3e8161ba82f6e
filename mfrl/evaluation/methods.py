"""Runs that differ only by seed are one method, which is labelled by the keys in which it differs from the others."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mfrl.core.composition import compose, is_offered
from mfrl.core.settings import flatten
from mfrl.runs.directory import read_config, read_summary

NOT_THE_METHOD = ("seed", "run_dir", "plugins", "checkpoint_seconds", "report_seconds", "final_cycles", "snapshots")
MOST_KEYS, UNFINISHED = 4, "(unfinished)"
Keys = dict[str, Any]


def method_labels(runs: Sequence[Path]) -> list[str]:
    """One for each of `runs`. Runs have the same label only if they are seeds of one method."""
    described = [(_keys(read_config(run)), bool(read_summary(run).get("finished"))) for run in runs]
    methods = [method for index, method in enumerate(described) if method not in described[:index]]
    variants = [keys for index, (keys, _) in enumerate(methods) if all(keys != each for each, _ in methods[:index])]
    labels = numbered([_label(keys, variants) + f" {UNFINISHED}" * (not finished) for keys, finished in methods])
    return [labels[methods.index(method)] for method in described]


def numbered(labels: Sequence[str]) -> list[str]:
    """The second of two equal labels gains "(2)"."""
    unique: list[str] = []
    for label in labels:
        tries = (label, *(f"{label} ({number})" for number in range(2, len(labels) + 2)))
        unique.append(next(each for each in tries if each not in unique))
    return unique


def _keys(config: Mapping[str, Any]) -> Keys:
    kept = flatten({key: value for key, value in config.items() if key not in (*NOT_THE_METHOD, "parts")})
    return kept | {f"source_of_{part['name']}": part["digest"][:6] for part in config.get("parts", ())}


def _label(own: Keys, methods: Sequence[Keys]) -> str:
    """What follows from the learner goes without saying, and so does a value that most of its peers share."""
    name = own["algo.name"]
    namesakes, usual = [each for each in methods if each["algo.name"] == name], _defaults(own)
    shown = []
    for key, value in own.items():
        counts = _counts(key, namesakes)
        if len(counts) == 1 and key != "algo.name" and usual.get(key, ...) != value:
            counts = _counts(key, methods)
        if 2 * counts[_text(value)] <= counts.total():
            shown.append(f"{key}={_text(value)}")
    more = [f"and {len(shown) - MOST_KEYS} more"] * (len(shown) > MOST_KEYS)
    return " ".join([name, *shown[:MOST_KEYS], *more])


def _counts(key: str, methods: Sequence[Keys]) -> Counter[str]:
    """A key that is null in one method may hold keys in another."""
    values = [_text(each[key]) for each in methods if key in each]
    return Counter(values + ["{...}" for each in methods if any(name.startswith(f"{key}.") for name in each)])


def _defaults(own: Keys) -> Keys:
    groups = [f"{group}={own[f'{group}.name']}" for group in ("algo", "env") if is_offered(group, own[f"{group}.name"])]
    usual = flatten(compose("train", groups))
    return usual | {"self_play.past_share": usual["self_play.past_share"] or 0}


def _text(value: Any) -> str:
    """As it would be typed."""
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value)
