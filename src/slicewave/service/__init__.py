"""The live controller: an HTTP service that admits slices and flows, and stores its decisions.

A request passes through these modules:

1. `middleware` authenticates it and limits its body.
2. An endpoint in `routes/` parses it. `queries` has its parameters, and `schemas/` describes it for OpenAPI.
3. `write_queue` runs it as an operation of the `controller`, one at a time.
4. The `controller` changes `NetworkState` in a transaction of `managed_state`, which keeps the entries and
   the verifiers of the managers in `slices` and `flows` in step with it.
5. `store` commits the changes to the state file, and only then is the response sent.

`setup` reads the options into a `config`, which `stored_setup` and `stored_network` match to the state file.

Endpoints that only read stored data skip the queue and use `read_store`. `static/` is the live page.
"""
