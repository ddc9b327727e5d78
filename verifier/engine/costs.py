"""The one table that prices operations.

The search never schedules by the clock, so that a seed fixes its result. Each step counts its operations instead,
and `priced` turns the counts into *nominal seconds*: about the time that they take on one processor core.
"""

PRICES = {
    # NumPy
    "calls": 1e-5,  # an array operation on small arrays, with the Python around it
    "entries": 1e-9,  # one pass over one entry of an array
    "multiply_adds": 6e-11,  # in a matrix product
    # Compiled kernels
    "program_multiply_adds": 5e-11,  # evaluating a network in float64
    "program_entries": 3e-10,
    "screen_multiply_adds": 2e-11,  # evaluating it in float32, sixteen pairs side by side
    "screen_folds": 1.5e-10,  # a multiply-add in folding away the stable ReLUs of a box, for that
    "screen_terms": 3e-10,
    "bound_multiply_adds": 2e-10,  # in a zonotope or a back-substitution
    "vertex_multiply_adds": 3e-10,  # in listing linear regions
    "boxes": 2e-6,  # handing one box to a kernel
    # Exact arithmetic
    "rational_multiply_adds": 3e-7,
    "linear_programs": 3e-3,  # setting one up for HiGHS
    "linear_program_entries": 3e-7,
    "solver_starts": 0.02,  # a new context of z3
    "solver_calls": 2e-3,
    "solver_terms": 5e-5,
    "solver_steps": 5e-6,  # of z3's own counter, on short numbers
    # onnxruntime
    "runtime_calls": 0.0,
    "runtime_nodes": 0.0,
    "runtime_multiply_adds": 0.0,
    "runtime_entries": 0.0,
    # Python
    "imports": 0.2,  # of SciPy
}


def priced(**counts: float) -> float:
    """The nominal seconds for so many operations of each kind."""
    return sum(PRICES[kind] * count for kind, count in counts.items())
