"""A custom placement solver: slicewave place bteurope --solver own_solver:Roomiest"""

import slicewave as sw


class Roomiest:
    """Places each function on the feasible, unused node with the most residual CPU."""

    def place(self, state: sw.PlacementState, request: sw.Request) -> sw.Placement | sw.Rejection:
        residual_cpu = state.substrate.node_free[:, 0]
        hosts = []
        for function in range(len(request.functions)):
            candidates = [node for node in state.hosts_for(request, function) if node not in hosts]
            if not candidates:
                return state.reject(request)
            hosts.append(max(candidates, key=lambda node: residual_cpu[node]))
        return state.route(request, hosts)


if __name__ == "__main__":
    print(sw.place("bteurope", solver=Roomiest, count=200).acceptance)
