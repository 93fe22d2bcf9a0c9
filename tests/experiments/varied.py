import numpy as np

import vqakit as vk


def blurred_runs(sample):
    """Two synthetic models on the plain data and under two blurs. The second suffers more."""
    data, runs = sample.select(sample.rows.index < 200), []
    truth = data.rows.set_index("question_id")["multiple_choice_answer"]
    for seed, (name, slips) in enumerate({"steady": (0.2, 0.22, 0.3), "frail": (0.1, 0.4, 0.7)}.items()):
        luck = np.random.default_rng(seed).random(len(data))
        for radius, share in zip((0, 1, 4), slips, strict=True):
            varied = data.vary(vk.conditions.blur(radius)) if radius else data
            runs.append(vk.score(truth.mask(luck < share, "unknown"), varied, name=name))
    return runs
