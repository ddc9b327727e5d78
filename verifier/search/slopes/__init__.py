"""The search for pairs whose outputs are over k times as far apart as their inputs: Lipschitz violations."""
