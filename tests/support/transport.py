import numpy as np
from scipy.optimize import linprog


def mover_score_by_linear_programming(one, other):
    """The transport problem written out: a flow for each pair of words, and a total for each word."""
    one, other = (np.array([v / np.linalg.norm(v) for v in np.array(each, float)]) for each in (one, other))
    costs = [np.linalg.norm(a - b) for a in one for b in other]
    rows, columns = len(one), len(other)
    totals = np.vstack([np.kron(np.eye(rows), np.ones(columns)), np.kron(np.ones(rows), np.eye(columns))])
    solution = linprog(costs, A_eq=totals, b_eq=[1 / rows] * rows + [1 / columns] * columns)
    assert solution.success
    return 1 - solution.fun
