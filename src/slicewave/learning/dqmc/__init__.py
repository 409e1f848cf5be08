"""DQMC (Dandachi et al., 2022): Monte Carlo rollouts guided by a Q-network, under feedback control.

Start at `solvers.py`. `rollouts.py` holds the rollout loop that both Q-networks share: the paper's is in
`paper_network.py`, and the topology-independent one in `graph_network.py`.
"""
