"""The search for inputs whose outputs reach a target set: a specification's unsafe set, or another label."""
