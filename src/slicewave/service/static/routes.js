// Reads the routes and the protection of a slice's or flow's decision.

// Returns "no backup" or "partial backup" if a decision lacks the protection that was requested.
export function findMissingBackup({ unprotected, partial_backup, paths = [] }) {
  if ((unprotected && !partial_backup) || paths.some((path) => path.backup === null)) return "no backup";
  return unprotected || paths.some((path) => path.shared_srlgs) ? "partial backup" : undefined;
}

export const hasSwitched = ({ switched, paths = [] }) => switched || paths.some((path) => path.switched);

export const getFlowBackup = (flow) => flow.partial_backup ?? flow.backup ?? [];

// Returns those of "working" and "backup" for which a running slice or flow uses the node or link { kind, id }.
export function listUses(decision, { kind, id }) {
  const { paths, hosts } = decision;
  const backups = paths?.map((path) => ({ path: path.backup, links: path.backup_links }));
  const segmentsByUse = paths
    ? { working: [{ path: Object.values(hosts) }, ...paths], backup: backups }
    : { working: decision.lightpaths, backup: getFlowBackup(decision) };
  const crossesElement = (segment) => segment[kind === "node" ? "path" : "links"]?.includes(id);
  return Object.keys(segmentsByUse).filter((use) => segmentsByUse[use].some(crossesElement));
}

// Orients each lightpath of a flow's route away from its source, since a duplex one is stored from either end.
// `sources` are the nodes at which the route may start: a dual-homed flow has two.
export function orientLightpaths(lightpaths, sources) {
  const getEnds = ({ path }) => [path[0], path.at(-1)];
  const nextEnds = lightpaths.slice(1, 2).flatMap(getEnds);
  const starts = lightpaths.slice(0, 1).flatMap(getEnds).filter((node) => sources.includes(node));
  let currentNode = starts.find((node) => !nextEnds.includes(node)) ?? starts[0];
  return lightpaths.map((lightpath) => {
    const path = lightpath.path[0] === currentNode ? lightpath.path : lightpath.path.toReversed();
    currentNode = path.at(-1);
    return { ...lightpath, path };
  });
}

// Adds its `id` to each lightpath of a slice's route, from the list of all the slice's lightpaths.
export function identifyLightpaths(route, sliceLightpaths) {
  const getKey = ({ wavelength, links }) => JSON.stringify([wavelength, links.toSorted()]);
  return route.map((lightpath) => ({ ...lightpath, id: sliceLightpaths.find((other) => getKey(other) === getKey(lightpath)).id }));
}
