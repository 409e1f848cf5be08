"""The seeds that are reserved for training, so that no agent is tested on a trace that it has seen."""

# Commands and studies accept only lower seeds. `derive_seed` ignores this bit, so a generator of traces that
# calls it must restore the bit.
FIRST_TRAINING_SEED = 2**63
