"""The tidy tables of a synthetic trial, in which treatment halves the upper lobes' defects."""

import numpy as np

LOBES = ("LU", "LL", "RU", "RM", "RL")
LISTED = ("group", "fev1", "lci")


def make_trial(subjects=12, visits=("pre", "post"), groups=("treated", "control"), seed=0):
    random = np.random.default_rng(seed)
    rows = {"function": [], "lobes": [], "changes": []}
    for number in range(subjects):
        group, level = groups[number % len(groups)], random.uniform(10, 35)
        for turn, visit in enumerate(visits):
            vdp = level + random.normal(0, 3, 5)
            vdp[[0, 2]] *= 0.5 if turn and group == "treated" else 1
            facts = {"case": f"S{number}_{visit}", "subject": f"S{number}", "visit": visit}
            facts |= {"date": "", "group": group, "fev1": 110 - vdp.mean() + random.normal(0, 2)}
            facts["lci"] = round(random.uniform(6, 14), 1)
            for lobe, value in zip((*LOBES, "lung"), (*vdp, vdp.mean()), strict=True):
                row = facts | {"lobe": lobe}
                numbers = {"vdp_percent": value, "qdp_percent": value + random.normal(0, 2)}
                numbers |= {"ventilation": 0.2 - value / 500, "perfusion": 9 - value / 10}
                settings = {"method": "tracked", "rule": "median: below 75% of the lung's median"}
                rows["function"].append(row | numbers | settings)
                if lobe != "lung":
                    volume = {"volume_ml": random.normal(400, 40), "model_hash": "lobes:0123"}
                    rows["lobes"].append(row | volume)
                if turn:
                    previous = f"S{number}_{visits[turn - 1]}"
                    rows["changes"].append(row | {"previous_case": previous, "comparable": True})
    columns = ("excluded", "covered", "quality", "vdp_change")
    return {name: ([*(own or [()])[0], *columns], own) for name, own in rows.items()}
