// The text and the map highlights for the selected slice, flow or lightpath.

import { capitalise, formatCount, formatNumber, formatRange } from "./format.js";
import { formatChange } from "./impact.js";
import { getFlowBackup, identifyLightpaths, orientLightpaths } from "./routes.js";

const SWITCHED = "switched to backup";
const LIGHTPATH_USE_TEXTS = { backup: "Only backups use it.", idle: "Nothing uses it." };

// Formats the resource demands of a slice's function: all of its keys but the three named ones.
function formatResources({ id, hosts, processing_ms, ...resources }) {
  return Object.entries(resources).map(([name, demand]) => `${formatNumber(demand)} ${name}`).join(", ");
}

export class Details {
  lines = [];
  nodeNotes = new Map(); // the id of each highlighted node -> the text to add to its label
  linkNotes = new Map(); // the id of a link -> the wavelengths to write on it
  workingLinks = new Set();
  backupLinks = new Set();

  // `item` is the slice, flow or lightpath, or undefined if it does not exist any more.
  constructor(describer, kind, item) {
    this.describer = describer;
    if (!item) {
      this.addLine("Removed", kind === "lightpath" ? "It has been torn down." : "It has been released.");
      return;
    }
    if (item.lost) this.addLine("Lost", item.reason, { isAlert: true });
    if (item.change && formatChange(item.change)) this.addLine("Latest change", formatChange(item.change));
    if (item.moved_for) this.addFlowLine("Moved to admit", item.moved_for);
    if (kind === "flow") for (const { id } of item.moved ?? []) this.addFlowLine("Admitted by moving", id);
    if (item.request?.priority) this.addLine("Priority", formatNumber(item.request.priority));
    if (kind === "slice") this.addSlice(item);
    else if (kind === "flow") this.addFlow(item);
    else this.addLightpath(item);
  }

  addLine(title, text, options) {
    this.lines.push({ title, text, ...options });
  }

  addFlowLine(title, id) {
    this.addLine(title, `flow ${id}`, { linkTarget: { kind: "flow", id } });
  }

  highlightNode(id, note = "") {
    this.nodeNotes.set(id, [this.nodeNotes.get(id), note].filter(Boolean).join(", "));
  }

  highlightLinks(workingIds, backupIds) {
    for (const id of workingIds ?? []) this.workingLinks.add(id);
    for (const id of backupIds ?? []) this.backupLinks.add(id);
  }

  // Lists each lightpath of a route, and writes its wavelength on its links. Working ones have their ends marked.
  addRouteLightpaths(lightpaths, isBackup, owner = "") {
    for (const { id, wavelength, path, links } of lightpaths) {
      const title = `${isBackup ? "Backup on" : "On"} λ${wavelength}`;
      this.addLine(title, this.describer.formatNodes(path), { linkTarget: { kind: "lightpath", id }, owner, isNested: true });
      const note = isBackup ? `(λ${wavelength})` : `λ${wavelength}`;
      for (const link of links) this.linkNotes.set(link, new Set(this.linkNotes.get(link)).add(note));
      if (isBackup) continue;
      this.highlightNode(path[0]);
      this.highlightNode(path.at(-1));
    }
  }

  addSlice({ request, hosts, paths, lightpaths }) {
    for (const virtualNode of request.nodes) {
      const host = hosts?.[virtualNode.id];
      const phrases = [formatResources(virtualNode), host && `on ${this.describer.formatNodes([host])}`];
      this.addLine(`${virtualNode.id}`, phrases.filter(Boolean).join(" "));
      if (host) this.highlightNode(host, `${virtualNode.id}`);
    }
    request.links?.forEach((virtualLink, index) => this.addVirtualLink(virtualLink, paths?.[index] ?? {}, lightpaths));
  }

  // `route` is the link's entry of `paths`, which is empty for a lost slice.
  addVirtualLink({ source, target, bandwidth, reverse_bandwidth }, route, sliceLightpaths) {
    const { describer } = this;
    const title = `${source} to ${target}`;
    const unit = describer.network.transport === "lightpaths" ? "Gbps" : "bandwidth";
    let text = `${formatRange(bandwidth)} ${unit}`;
    if ((reverse_bandwidth ?? null) !== null) text += ` (${formatRange(reverse_bandwidth)} back)`;
    if (route.path) text += ` on ${describer.formatNodes(route.path)}`;
    if (route.backup?.length) text += `; backup ${describer.formatNodes(route.backup)}`;
    let warning = route.backup === null && "no backup";
    if (route.shared_srlgs) warning = `not protected against SRLG ${route.shared_srlgs.join(", ")}`;
    this.addLine(title, text, { tag: route.switched && SWITCHED, warning });
    this.highlightLinks(route.links, route.backup_links);
    this.addRouteLightpaths(identifyLightpaths(route.lightpaths ?? [], sliceLightpaths), false, title);
    this.addRouteLightpaths(identifyLightpaths(route.backup_lightpaths ?? [], sliceLightpaths), true, title);
  }

  addFlow(flow) {
    const { describer } = this;
    const endpoints = describer.getEndpoints(flow);
    this.addLine("Demand", `${formatRange(flow.request.gbps)} Gbps, ${describer.formatNodes(endpoints)}`);
    if (flow.lost) {
      for (const id of endpoints) this.highlightNode(id);
      return;
    }
    const sources = [flow.source, describer.findNodeId(flow.request.backup_source)];
    const working = orientLightpaths(flow.lightpaths, sources);
    const backup = orientLightpaths(getFlowBackup(flow), sources);
    const formatRoute = (route) => describer.formatNodes([route[0].path[0], ...route.flatMap(({ path }) => path.slice(1))]);
    this.addLine("Working route", formatRoute(working), { tag: flow.switched && SWITCHED });
    this.addRouteLightpaths(working, false);
    if (backup.length > 0) this.addLine(flow.partial_backup ? "Partial backup" : "Backup", formatRoute(backup));
    this.addRouteLightpaths(backup, true);
    if (flow.unprotected) {
      // A release may have freed capacity since: only an event in the network starts another search.
      const text = `At the latest search, ${flow.unprotected}`;
      this.addLine(flow.partial_backup ? "Unprotected" : "No backup", text, { isAlert: true });
    }
    if (flow.latency_us !== null) this.addLine("Latency", `${Math.round(flow.latency_us).toLocaleString("en")} µs`);
    this.highlightLinks(working.flatMap(({ links }) => links), backup.flatMap(({ links }) => links));
  }

  addLightpath(lightpath) {
    const { id, wavelength, mode, path, links, use, peak_gbps, gsnr_db, margin_db } = lightpath;
    const warning = this.describer.isLightpathDown(lightpath) && "down";
    this.addLine(mode ? `λ${wavelength}, ${mode}` : `λ${wavelength}`, this.describer.formatNodes(path, " - "), { warning });
    if (use !== "working") this.addLine(capitalise(use), LIGHTPATH_USE_TEXTS[use]);
    this.addLine("Peak load", `${Number(peak_gbps.toPrecision(3))} Gbps, including any backups`);
    if (gsnr_db) this.addLine("GSNR", `${gsnr_db.toFixed(1)} dB, with a margin of ${margin_db.toFixed(1)} dB`);
    for (const kind of ["slice", "flow"]) {
      const count = lightpath[`${kind}s`];
      const linkTarget = { kind: "lightpath-users", id: `${kind}s`, lightpathId: id };
      if (count > 0) this.addLine(formatCount(count, kind), "List them", { linkTarget });
    }
    this.highlightNode(path[0], `λ${wavelength}`);
    this.highlightNode(path.at(-1), `λ${wavelength}`);
    this.highlightLinks(links);
  }
}
