"""The search. It takes a law and a violating set: `lipschitz` and `reach` each give it one kind of set."""
