"""The Gymnasium environments. Importing this package registers them; each is loaded when it is first made.

No other package imports Gymnasium. The registered entry points are factories in `slicewave.api`, which load
scenarios and solvers and then construct the classes here.

| Module | Contents |
|---|---|
| `base` | The base class: rendering, action masks, and the hook that runs a policy as a solver |
| `placement`, `grooming`, `routing` | The three environments |
| `*_observations` | The observations of each |
| `vector`, `*_vector` | The base class of the native vector environments, and its subclasses |
| `routing_decisions`, `*_features` | The kernels that a single environment and its vector share |
| `*_steps`, `placement_step` | The compiled step of each vector |
| `placement_demands`, `placement_traces` | The requests of a placement vector, as arrays |
| `policy_adapter` | `as_solver` |
"""

import gymnasium

gymnasium.register(
    "slicewave/Placement-v0",
    "slicewave.api.placement_environment:make_placement_env",
    vector_entry_point="slicewave.api.placement_environment:make_placement_vector_env",
)
gymnasium.register(
    "slicewave/Grooming-v0",
    "slicewave.api.grooming_environment:make_grooming_env",
    vector_entry_point="slicewave.api.grooming_environment:make_grooming_vector_env",
)
gymnasium.register(
    "slicewave/Routing-v0",
    "slicewave.api.routing_environment:make_routing_env",
    vector_entry_point="slicewave.api.routing_environment:make_routing_vector_env",
)
