"""The restricted master LP: the design problem on the paths, constraints and cuts generated so far.

Its columns are the paths of the commodities, the configurations of the hulls, the bundles, and any fibre
paths of the bundles. Its rows are the linking constraints, the capacity constraints, the cuts, the rows of
the hulls, and for each bundle with fibre paths a constraint that their values sum to at least its y.
"""

import numpy as np

from slicewave.grooming.bounds.design.certificate import Certificate, Duals, certify_bound
from slicewave.grooming.bounds.design.cuts import Cuts, concatenate_cuts
from slicewave.grooming.bounds.design.fibre_paths import FibrePathPricer
from slicewave.grooming.bounds.design.model import DesignProblem
from slicewave.grooming.bounds.design.node_hulls import NodeHulls
from slicewave.grooming.bounds.design.pdhg import LinearProgram, compute_step_sizes, improve_solution
from slicewave.grooming.bounds.design.sparse import (
    PathPool,
    SparseArray,
    SparseRows,
    build_incidence_matrix,
    build_matrix,
    list_entry_rows,
    stack_rows,
)
from slicewave.grooming.model.network import NONE
from slicewave.jit import BoolArray, FloatArray, IntArray

# An unused path stays if its price is within this fraction of the best. Fewer paths need more rounds.
_PATH_TOLERANCE = 0.05
_FIBRE_PATH_TOLERANCE = 0.1  # of the bundle's cost
_CONFIGURATION_TOLERANCE = 0.05  # of the typical cost
_ACTIVE_CREDIT = 0.9  # a bundle that no path uses is in the cuts only if they pay this fraction of its cost
_MIN_CUT_DUAL = 0.001  # of the typical cost; a cut with a lower dual value is removed
_MAX_RETAINED_TERMS = 5_000  # removing the cuts of a small LP makes its solution cycle
# A cut may be impossible to meet on the fibre paths so far. Its dual value then stops at this multiple of the
# highest cost, which suffices to price other paths.
_MAX_CUT_DUAL = 1.5

# The typical distances from the optimum, which set the step sizes. Those of duals are fractions of a cost.
_PRIMAL_SCALE = 0.1
_RELATIVE_COUNT_SCALE = 0.25  # of a bundle's y, in addition; otherwise a large y is reached too slowly
_LINKING_SCALE = 0.06
_CAPACITY_SCALE = 0.12
_CUT_SCALE = 0.06
_HULL_SCALE = 0.03


class MasterProblem:
    """The LP with its current, approximate solution.

    Attributes:
        counts: The y of each bundle.
        loads: By arc and dimension, the demand that the paths put on it.
        pricer: None before `enable_fibre_paths`.
        fibre_paths: Empty until then.
        cuts: The valid inequalities in the LP.
        duals: The multipliers of its rows.
        entry_count: The number of entries in the latest matrix.
    """

    def __init__(self, design: DesignProblem, hulls: NodeHulls) -> None:
        self._design = design
        self._hulls = hulls
        self.pricer: FibrePathPricer | None = None
        bundles = design.bundles
        self._capacity = bundles.capacity[design.arc_bundle]
        self._typical_cost = bundles.cost[bundles.cost > 0].mean()
        self._cost_scales = np.where(bundles.cost > 0, bundles.cost, self._typical_cost)
        self._paths = PathPool(len(design.arc_bundle))
        self._configurations = PathPool(len(hulls.rhs))
        self._flows = np.zeros(0)  # the x of each linking constraint
        self._mean_prices: FloatArray = np.zeros(len(design.commodities.source))
        self._is_active = np.zeros(len(bundles.cost), np.bool_)
        self._fibre_path_duals = np.zeros(len(bundles.cost))
        self.counts = bundles.is_existing.astype(np.float64)
        self.loads = np.zeros_like(self._capacity)
        self.fibre_paths = PathPool(0)
        self.cuts = Cuts.create_empty(design)
        self.duals = Duals(
            capacity=np.zeros_like(self._capacity),
            linking_keys=np.zeros(0, np.int64),
            linking=np.zeros(0),
            cuts=np.zeros(0),
            hulls=np.zeros(len(hulls.rhs)),
        )
        self.entry_count = 0

    def enable_fibre_paths(self, pricer: FibrePathPricer) -> None:
        """Divide each bundle among the paths of `pricer` from here on, and so let flows use all bundles.

        A bundle starts with the linking duals of its substitute. Otherwise it would seem cheaper than that to
        every small commodity, and the bound would fall for many rounds.
        """
        self.pricer = pricer
        self.fibre_paths = PathPool(pricer.fibre_count)
        arc_count = len(self._design.arc_bundle)
        arcs = np.arange(arc_count)
        bundles = self._design.arc_bundle
        substitute_arcs = arcs - bundles + self._design.bundles.substitute[bundles]  # in the same direction
        shape = (len(self._mean_prices), arc_count)
        linking = build_matrix(shape, (*np.divmod(self.duals.linking_keys, arc_count), self.duals.linking))
        arcs_by_substitute = build_matrix((arc_count, arc_count), (substitute_arcs, arcs, 1))
        linking = (linking @ arcs_by_substitute).sorted_indices()
        self.duals = self.duals._replace(
            capacity=self.duals.capacity[substitute_arcs],
            linking_keys=list_entry_rows(linking) * arc_count + linking.indices,
            linking=linking.data,
        )
        self._flows = np.zeros(linking.nnz)

    def certify_bound(self) -> Certificate:
        """Return the bound that the current duals prove, with the paths that would improve the LP."""
        thresholds = self._mean_prices if len(self._paths) else np.full(len(self._mean_prices), np.inf)
        return certify_bound(self._design, self._hulls, self.pricer, self.cuts, self.duals, thresholds)

    def compute_cost(self) -> float:
        """Return the objective of the current solution, with each y raised to what its flows need."""
        design = self._design
        counts = self.counts.copy()
        np.maximum.at(counts, design.arc_bundle, (self.loads / self._capacity).max(axis=1))
        linked_arcs = self.duals.linking_keys % len(design.arc_bundle)
        np.maximum.at(counts, design.arc_bundle[linked_arcs], self._flows)
        bundle_cost = (design.bundles.cost * counts).sum()
        return float(bundle_cost + (self._compute_fibre_path_costs() * self.fibre_paths.values).sum())

    def update_cuts(self, new_cuts: Cuts) -> None:
        """Add `new_cuts`. If the cuts have many terms, first remove those with negligible duals."""
        is_binding = self.duals.cuts > _MIN_CUT_DUAL * self._typical_cost
        rows = np.flatnonzero(is_binding | (self.cuts.bundle_terms.nnz < _MAX_RETAINED_TERMS))
        self.cuts = concatenate_cuts(self.cuts.select_rows(rows), new_cuts)
        new_count = len(self.cuts.rhs) - len(rows)
        self.duals = self.duals._replace(cuts=np.append(self.duals.cuts[rows], np.zeros(new_count)))

    def update_columns(self, certificate: Certificate) -> None:
        """Add the paths of `certificate`, and remove those that are unused and expensive.

        The LP does not determine the duals of an unused bundle, so they are taken from `certificate`.
        """
        design = self._design
        paths = self._paths
        is_cheap = paths.reduced_costs <= self._mean_prices[paths.owners] * (1 + _PATH_TOLERANCE)
        paths.update_paths(
            (paths.values > 0) | is_cheap, certificate.paths.commodities, certificate.paths.arcs
        )
        pool = self._configurations
        configurations = certificate.configurations
        max_prices = configurations.min_prices + _CONFIGURATION_TOLERANCE * self._typical_cost
        is_cheap = pool.reduced_costs <= max_prices[pool.owners]
        pool.update_paths((pool.values > 0) | is_cheap, configurations.hulls, configurations.terms)
        is_unused = self.counts == 0
        unused_arcs = is_unused[design.arc_bundle]
        self.duals.capacity[unused_arcs] = certificate.capacity_duals[unused_arcs]

        self._is_active = ~is_unused | (certificate.cut_credits > _ACTIVE_CREDIT * design.bundles.cost)
        self._is_active[design.arc_bundle[paths.matrix.indices]] = True
        if certificate.fibre_paths is not None:
            pool = self.fibre_paths
            fibres = certificate.fibre_paths.fibres
            self._fibre_path_duals[is_unused] = certificate.fibre_paths.min_prices[is_unused]
            is_cheap = pool.reduced_costs <= _FIBRE_PATH_TOLERANCE * self._cost_scales[pool.owners]
            is_retained = ((pool.values > 0) | is_cheap) & self._is_active[pool.owners]
            bundles = np.flatnonzero(self._is_active & (np.diff(fibres.indptr) > 0))
            pool.update_paths(is_retained, bundles, fibres[bundles])

    def improve_solution(self, iteration_count: int) -> None:
        """Build the LP, and run `iteration_count` iterations from the current solution."""
        design = self._design
        bundles = design.bundles
        linking_by_path = self._update_linking_constraints()
        commodities, arcs = np.divmod(self.duals.linking_keys, len(design.arc_bundle))
        has_capacity_row = self._flag_capacity_rows(arcs)
        columns = self._build_columns(linking_by_path, has_capacity_row)
        self.entry_count = columns.nnz

        configurations = self._configurations
        groups = np.append(self._paths.owners, len(self._mean_prices) + configurations.owners)
        grouped_count = len(groups)
        primal_parts = (self._paths.values, configurations.values, self.counts, self.fibre_paths.values)
        duals = self.duals
        dual_parts = (
            duals.linking,
            duals.capacity[has_capacity_row],
            duals.cuts,
            duals.hulls,
            self._fibre_path_duals,
        )
        primal = np.concatenate(primal_parts)
        dual = np.concatenate(dual_parts)
        upper_bounds = np.full(len(primal), np.inf)
        upper_bounds[grouped_count + np.flatnonzero(bundles.is_existing)] = 1
        upper_bounds[grouped_count + np.flatnonzero(~self._is_active)] = 0
        cut_padding = (len(arcs) + len(dual_parts[1]), len(bundles.cost))
        max_cut_duals = np.full(len(duals.cuts) + len(duals.hulls), _MAX_CUT_DUAL * bundles.cost.max())
        program = LinearProgram(
            columns=SparseRows.from_sparse(columns),
            rhs=np.pad(np.append(self.cuts.rhs, self._hulls.rhs), cut_padding),
            max_dual=np.pad(max_cut_duals, cut_padding, constant_values=np.inf),
            cost=np.concatenate([np.zeros(grouped_count), bundles.cost, self._compute_fibre_path_costs()]),
            upper_bound=upper_bounds,
            first_column=np.searchsorted(groups, np.arange(groups[-1] + 2)),
        )
        dual_scales = self._estimate_dual_scales(commodities, arcs, has_capacity_row)
        count_scales = _PRIMAL_SCALE + _RELATIVE_COUNT_SCALE * self.counts
        primal_scales = np.concatenate(
            [np.full(grouped_count, _PRIMAL_SCALE), count_scales, count_scales[self.fibre_paths.owners]]
        )
        step_sizes = compute_step_sizes(columns, primal_scales, dual_scales)
        improve_solution(program, primal, dual, step_sizes, iteration_count)

        self._paths.values, configurations.values, self.counts, self.fibre_paths.values = _split_like(
            primal, primal_parts
        )
        reduced_costs = _split_like(program.cost - columns @ dual, primal_parts)
        self._paths.reduced_costs, configurations.reduced_costs, _, self.fibre_paths.reduced_costs = (
            reduced_costs
        )
        linking_duals, capacity_duals, cut_duals, hull_duals, self._fibre_path_duals = _split_like(
            dual, dual_parts
        )
        self.duals = Duals(
            np.zeros_like(self._capacity), duals.linking_keys, linking_duals, cut_duals, hull_duals
        )
        self.duals.capacity[has_capacity_row] = capacity_duals
        weighted_prices = self._paths.values * self._paths.reduced_costs
        self._mean_prices = np.bincount(self._paths.owners, weighted_prices).astype(np.float64)
        self._flows = self._paths.values @ linking_by_path
        is_used = self._flows > 0
        shape = (len(design.arc_bundle), len(self._mean_prices))
        flows = build_matrix(shape, (arcs[is_used], commodities[is_used], self._flows[is_used]))
        self.loads = flows @ design.commodities.demand

    def _compute_fibre_path_costs(self) -> FloatArray:
        bundles = self._design.bundles
        owners = self.fibre_paths.owners
        return bundles.hop_cost[owners] * (np.diff(self.fibre_paths.matrix.indptr) - bundles.min_hops[owners])

    def _update_linking_constraints(self) -> SparseArray:
        """Keep a constraint for each arc of each path, and return their incidence by path and constraint.

        A constraint with a positive dual value stays without a path, so that the path does not come back.
        """
        matrix = self._paths.matrix
        path_keys = self._paths.owners[list_entry_rows(matrix)] * matrix.shape[1] + matrix.indices
        is_binding = self.duals.linking > 0
        keys, indices = np.unique(
            np.append(path_keys, self.duals.linking_keys[is_binding]), return_inverse=True
        )
        linking_duals = np.zeros(len(keys))
        linking_duals[indices[len(path_keys) :]] = self.duals.linking[is_binding]
        self.duals = self.duals._replace(linking_keys=keys, linking=linking_duals)
        return build_incidence_matrix(matrix.indptr, indices, len(keys))

    def _flag_capacity_rows(self, linked_arcs: IntArray) -> BoolArray:
        """Return, by arc and dimension, whether the LP needs the capacity constraint."""
        arcs = np.arange(len(self._capacity))
        has_row = self.duals.capacity > 0
        has_row[:, 0] = True
        has_row[arcs, (self.loads / self._capacity).argmax(axis=1)] = True
        has_row[np.bincount(linked_arcs, minlength=len(arcs)) == 0] = False
        return has_row

    def _build_columns(self, linking_by_path: SparseArray, has_capacity_row: BoolArray) -> SparseArray:
        """Return the LP's matrix, by column and row."""
        design = self._design
        cuts = self.cuts
        arc_count = len(design.arc_bundle)
        bundle_count = len(self.counts)
        commodities, arcs = np.divmod(self.duals.linking_keys, arc_count)
        row_arcs, row_dimensions = np.nonzero(has_capacity_row)
        linking_rows = np.arange(len(arcs))
        first_cut_row = len(arcs) + len(row_arcs)
        first_hull_row = first_cut_row + len(cuts.rhs)
        first_bundle_row = first_hull_row + len(self._hulls.rhs)
        row_count = first_bundle_row + bundle_count

        # The column of a path is the sum of those of its x, each of which has a linking constraint.
        rows_by_arc = build_matrix((arc_count, len(row_arcs)), (row_arcs, np.arange(len(row_arcs)), 1))[arcs]
        flows = list_entry_rows(rows_by_arc)
        dimensions = row_dimensions[rows_by_arc.indices]
        demands = design.commodities.demand[commodities[flows], dimensions]
        flow_terms = [
            (linking_rows, linking_rows, -1),
            (flows, len(arcs) + rows_by_arc.indices, -demands / self._capacity[arcs[flows], dimensions]),
        ]
        path_columns = linking_by_path @ build_matrix((len(arcs), row_count), *flow_terms)
        paths, rows, values = self._list_transit_terms()
        path_columns -= build_matrix(path_columns.shape, (paths, first_hull_row + rows, values))
        terms = self._configurations.matrix
        configuration_columns = build_matrix(
            (terms.shape[0], row_count), (list_entry_rows(terms), first_hull_row + terms.indices, -terms.data)
        )

        is_active = self._is_active[cuts.bundle_terms.indices]
        cut_bundles = cuts.bundle_terms.indices[is_active]
        cut_rows = list_entry_rows(cuts.bundle_terms)[is_active]
        cut_values = cuts.bundle_terms.data[is_active]
        owners = self.fibre_paths.owners
        fibre_path_columns = bundle_count + np.arange(len(owners))
        bundle_terms = [
            (design.arc_bundle[np.append(arcs, row_arcs)], np.arange(first_cut_row), 1),
            (cut_bundles, first_cut_row + cut_rows, cut_values),
        ]
        terms = self._hulls.bundle_terms
        is_active = self._is_active[terms.indices]
        rows = first_hull_row + list_entry_rows(terms)
        bundle_terms.append((terms.indices[is_active], rows[is_active], terms.data[is_active]))
        if self.pricer is not None:
            routed_bundles = np.unique(owners)
            has_risk = cuts.risk[cut_rows] != NONE
            terms = (cut_bundles[has_risk], cut_rows[has_risk], cut_values[has_risk])
            path_terms = build_matrix((bundle_count, len(cuts.rhs)), terms)[owners]
            paths = list_entry_rows(path_terms)
            exposures = self.pricer.compute_exposures(owners, self.fibre_paths.matrix).toarray()
            losses = path_terms.data * exposures[paths, cuts.risk[path_terms.indices]]
            is_cut = losses > 0
            bundle_terms += [
                (
                    fibre_path_columns[paths[is_cut]],
                    first_cut_row + path_terms.indices[is_cut],
                    -losses[is_cut],
                ),
                (routed_bundles, first_bundle_row + routed_bundles, -1),
                (fibre_path_columns, first_bundle_row + owners, 1),
            ]
        bundle_columns = build_matrix((bundle_count + len(owners), row_count), *bundle_terms)
        return stack_rows(path_columns, configuration_columns, bundle_columns)

    def _list_transit_terms(self) -> tuple[IntArray, IntArray, FloatArray]:
        """Return the hulls' terms in the paths of two arcs: the path, the row of the hulls and the value."""
        design = self._design
        matrix = self._paths.matrix
        paths = np.flatnonzero(np.diff(matrix.indptr) == 2)
        commodities = self._paths.owners[paths]
        # The four ends of the arcs are the source, the target, and twice the node between them.
        end_sums = (matrix @ (design.bundles.tail + design.bundles.head)[design.arc_bundle])[paths]
        end_sums -= (design.commodities.source + design.commodities.target)[commodities]
        indices, rows, values = self._hulls.list_transit_terms(commodities, end_sums.astype(np.int64) // 2)
        return paths[indices], rows, values

    def _estimate_dual_scales(
        self, commodities: IntArray, arcs: IntArray, has_capacity_row: BoolArray
    ) -> FloatArray:
        arc_costs = self._cost_scales[self._design.arc_bundle]
        max_capacities = self._capacity.max(axis=0)
        peak_demands = (self._design.commodities.demand * max_capacities[0] / max_capacities).max(axis=1)
        shares = np.clip(peak_demands[commodities] / self._capacity[arcs, 0], 0.01, 1)
        scales = [
            _LINKING_SCALE * arc_costs[arcs] * shares,
            _CAPACITY_SCALE * arc_costs[np.nonzero(has_capacity_row)[0]],
            np.full(len(self.cuts.rhs), _CUT_SCALE * self._typical_cost),
            np.full(len(self._hulls.rhs), _HULL_SCALE * self._typical_cost),
            _CAPACITY_SCALE * self._cost_scales,
        ]
        return np.concatenate(scales)


def _split_like(values: FloatArray, parts: tuple[FloatArray, ...]) -> list[FloatArray]:
    """Split `values` into arrays with the lengths of `parts`."""
    return np.split(values, np.cumsum([len(part) for part in parts[:-1]]))
