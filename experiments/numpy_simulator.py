"""The hybrid policy in vectorised NumPy, with user overlaps cached or recomputed."""

import numpy as np


def select_top_k(scores, n):
    indices = np.argpartition(-scores, n)[:n]
    indices = indices[np.argsort(-scores[indices])]
    return indices[scores[indices] > -np.inf]


def simulate_hybrid_recall(
    interests, seed, cache_overlaps, n=10, threshold=3, k=45, random_share=0.25
):
    rng, (n_users, n_items) = np.random.default_rng(seed), interests.shape
    browsed, score_offsets = (
        np.zeros(interests.shape, np.float32),
        np.zeros(interests.shape, np.float32),
    )
    overlaps, counts = np.zeros((n_users, n_users), np.float32), np.zeros(n_users, np.float32)
    active_users, voted_count = np.arange(n_users), n - int(n * random_share + 0.5)
    while len(active_users):
        remaining_users = []
        for user in rng.permutation(active_users):
            noise = rng.random(n_items, np.float32) + score_offsets[user]
            shown = np.empty(0, int)
            if counts[user] >= threshold and np.count_nonzero(counts >= threshold) > k:
                user_overlaps = overlaps[user] if cache_overlaps else browsed @ browsed[user]
                user_overlaps[user] = 0
                cosines = user_overlaps / np.sqrt(np.maximum(counts, 1) * counts[user])
                neighbours = np.argpartition(-cosines, k)[:k]
                tie_breaks = 1e-5 * rng.random(n_items, np.float32) + score_offsets[user]
                shown = select_top_k(
                    cosines[neighbours] @ browsed[neighbours] + tie_breaks, voted_count
                )
                noise[shown] = -np.inf
            shown = np.append(shown, select_top_k(noise, n - len(shown)))
            matches = interests[user, shown]
            if matches.any():
                position = matches.argmax()
                item = shown[position]
                if cache_overlaps:
                    overlaps[user] += browsed[:, item]
                    overlaps[:, user] = overlaps[user]
                score_offsets[user, shown[: position + 1]] = -np.inf
                browsed[user, item] = 1
                counts[user] += 1
                remaining_users.append(user)
        active_users = remaining_users
    return counts.sum() / interests.sum()
