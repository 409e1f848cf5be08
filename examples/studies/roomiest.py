"""A custom placement solver, for placers.toml."""


class Roomiest:
    """Places each function on the feasible, unused node with the most residual CPU."""

    def place(self, state, request):
        residual_cpu = state.substrate.node_free[:, 0]
        hosts = []
        for function in range(len(request.functions)):
            candidates = [node for node in state.hosts_for(request, function) if node not in hosts]
            if not candidates:
                return state.reject(request)
            hosts.append(max(candidates, key=lambda node: residual_cpu[node]))
        return state.route(request, hosts)
