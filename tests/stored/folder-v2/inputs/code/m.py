def mine(problem, rng):
    return rng.normal(size=problem.n_features)
