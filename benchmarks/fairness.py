"""How often red wins when `rush` plays itself, under each turn order."""

from mfrl.evaluation.arena import Arena, winner
from mfrl.players.bots import Rush

if __name__ == "__main__":
    print("| Scenario | Rules | Red | Drawn | Blue | Red's share of decided games |\n|---|---|---|---|---|---|")
    for name, rules, games in (("battle", "fair", 2000), ("battle", "magent2", 500), ("combined_arms", "fair", 2000)):
        results = winner(Arena({"name": name, "rules": rules, "max_cycles": 300}).match(Rush, Rush, games))
        results[1::2] *= -1  # the first player is blue in every other game
        blue, drawn, red = (results + 1).bincount(minlength=3).tolist()
        print(f"| {name} | {rules} | {red} | {drawn} | {blue} | {red / (red + blue):.1%} |", flush=True)
