"""The docs' examples run, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

import mfrl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["battle.md", "evaluate.md", "extending.md", "magent2.md", "runs.md"])
def test_the_examples_run(page, cli):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {"__name__": "example"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_changelogs_steps_give_the_settings_of_0_1(trainer):
    rows = dict(re.findall(r"^\| (.*?) \| (.*) \|$", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE))
    everyone, _, actor_critics = re.findall("`(.*?)`", rows["All of 0.1's training in battle"])
    keys = f"env.rewards=shaped {everyone} {actor_critics} " + re.findall("`(.*?)`", rows["0.1's `mffp`"])[0]
    ours = trainer("algo=mffp", "algo.mean_field.kind=learned", *keys.split()).config.algo
    theirs = mfrl.load_policy(ROOT / "tests/fixtures/format-1/mffp").description.algo
    differing = {"rollout": True, "mean_field": {"size"}, "sharing": {"after", "warm_up"}, "field_in_actor": True}
    assert ours.model_dump(exclude=differing) == theirs.model_dump(exclude=differing)
