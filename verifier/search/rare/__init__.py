"""Lower bounds on the probability of rare violations of any property, by importance sampling from learned proposals."""
