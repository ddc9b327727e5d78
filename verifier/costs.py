"""The estimated cost in seconds of each kind of operation, which the search uses to schedule its work.

The search never schedules by the clock, so that a seed fixes its result. Each step counts its operations instead,
and `priced` turns the counts into *estimated seconds*: about the time that they take on one processor core.
"""

PRICES = {
    # NumPy
    "calls": 1e-5,  # an array operation on small arrays, with the Python around it
    "entries": 1e-9,  # one pass over one entry of an array
    "multiply_adds": 6e-11,  # in a matrix product
    "generator_entries": 2e-8,  # all the passes that one node makes over one coefficient of a zonotope
    "half_space_entries": 1e-7,  # clipping a box by a half-space, for one coefficient
    "volumes": 5e-7,  # bounding the share of a box that a half-space cuts off
    "records": 1e-7,  # copying the record of one cell
    "random_numbers": 2e-8,  # a uniform one. Each distribution states the cost of a draw in these.
    # Compiled kernels
    "program_multiply_adds": 5e-11,  # evaluating a network in float64
    "program_entries": 3e-10,
    "program_random_numbers": 3e-9,
    "screen_multiply_adds": 2e-11,  # evaluating it in float32, sixteen pairs side by side
    "screen_folds": 1.5e-10,  # a multiply-add in folding away the stable ReLUs of a box, before that evaluation
    "screen_terms": 3e-10,
    "bound_multiply_adds": 2e-10,  # in a zonotope or a back-substitution
    "vertex_multiply_adds": 3e-10,  # in listing linear regions
    "boxes": 2e-6,  # handing one box to a kernel
    # Exact arithmetic
    "rational_multiply_adds": 3e-7,
    "exact_program_entries": 8e-7,  # of an exact linear program, weighted by the length of its numbers
    "linear_programs": 3e-3,  # setting one up for HiGHS
    "linear_program_entries": 3e-7,
    "solver_starts": 0.02,  # a new context of z3
    "solver_calls": 2e-3,
    "solver_terms": 5e-5,
    "solver_steps": 5e-6,  # of z3's own counter, on short numbers
    # onnxruntime
    "runtime_calls": 4e-6,
    "runtime_nodes": 2.5e-7,
    "runtime_rows": 1e-7,
    "runtime_multiply_adds": 3e-11,
    "runtime_entries": 4e-10,
    # Python
    "imports": 0.2,  # of SciPy
}


def priced(**counts: float) -> float:
    """Return the cost of these counts of operations in estimated seconds: about their time on one core."""
    return sum(PRICES[kind] * count for kind, count in counts.items())
