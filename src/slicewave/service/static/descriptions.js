// Describes the controller's responses as lines for `updateList`, with the same names as the map.

import { capitalise, formatCount, formatNumber, formatPercent, formatRange } from "./format.js";
import { describeAffectedEntry } from "./impact.js";
import { findMissingBackup, hasSwitched, listUses } from "./routes.js";

const LIGHTPATH_TAGS = { backup: "backup only", idle: "idle" };

// Describes the elements and entries of one network. An element is the { kind, id } of a node or link.
export class NetworkDescriber {
  load = null; // the latest response of /v1/load

  constructor(network) {
    const indexNames = (elements) => new Map(elements.map(({ id, name }) => [id, name]));
    this.names = { node: indexNames(network.nodes), link: indexNames(network.links) };
    this.network = network;
  }

  findIndex({ kind, id }) {
    return this.network[`${kind}s`].findIndex((element) => element.id === id);
  }

  // Returns the id of the node that a request calls `name`, or else that name.
  findNodeId(name) {
    const text = `${name}`;
    if (this.names.node.has(text)) return text;
    return this.network.nodes.find((node) => node.name === text)?.id ?? text;
  }

  // Returns a flow's source and target. A flow that an earlier release lost has them only in its request.
  getEndpoints(flow) {
    return ["source", "target"].map((key) => flow[key] ?? this.findNodeId(flow.request[key]));
  }

  // Returns those end nodes of a link to which `event`, "failed" or "drained", has happened. A node has none.
  listAffectedEndpoints(element, event) {
    if (element.kind === "node") return [];
    const { source, target } = this.network.links[this.findIndex(element)];
    return [source, target].filter((id) => this.load[event].nodes.includes(id)).map((id) => ({ kind: "node", id }));
  }

  isDown(element) {
    return this.load.failed[`${element.kind}s`].includes(element.id) || this.listAffectedEndpoints(element, "failed").length > 0;
  }

  isLightpathDown({ path, links }) {
    const { failed } = this.load;
    return path.some((id) => failed.nodes.includes(id)) || links.some((id) => failed.links.includes(id));
  }

  formatElement({ kind, id }) {
    return `${kind} ${this.names[kind].get(id)}`;
  }

  formatNodes(ids, separator = " → ") {
    return ids.map((id) => this.names.node.get(id) ?? id).join(separator);
  }

  // Formats an item of /v1/fullest, as in "8 of 10 bandwidth (80%)".
  formatUtilisation({ kind, id, resource, share }) {
    const element = this.network[`${kind}s`][this.findIndex({ kind, id })];
    const isSpectrum = kind === "link" && resource === "wavelengths";
    const capacity = (element.resources ?? element)[resource] ?? (isSpectrum ? this.network.wavelengths : 0);
    const unit = isSpectrum && this.network.has_wide_channels ? "slots" : resource;
    const text = `${formatNumber(share * capacity)} of ${formatNumber(capacity)} ${unit} (${formatPercent(share)})`;
    const reservedCount = isSpectrum ? element.reserved.filter((slot) => slot < capacity).length : 0;
    return reservedCount > 0 ? `${text}, and ${formatNumber(reservedCount)} reserved` : text;
  }

  // Returns a line for each resource of `element`.
  describeUtilisation(element) {
    const { slices, flows } = this.load;
    const sharesByResource = element.kind === "node" ? (slices?.nodes ?? {}) : { bandwidth: slices?.links, wavelengths: flows?.links };
    const index = this.findIndex(element);
    return Object.entries(sharesByResource)
      .filter(([, shares]) => shares)
      .map(([resource, shares]) => ({ title: "Utilisation", text: this.formatUtilisation({ ...element, resource, share: shares[index] }) }));
  }

  // Returns the line for `item` in the list of `tab`. `element` is the node or link that filters the list, if any.
  describeListItem(tab, item, element) {
    const { id, kind } = item;
    if (tab === "rejections") return { title: `${kind} ${id}`, text: item.reason, timeMs: 1000 * item.time };
    if (tab === "fullest") {
      const warning = this.isDown(item) && "down";
      return { title: item.name, text: this.formatUtilisation(item), warning, linkTarget: { kind, id } };
    }
    const line = { title: id, linkTarget: { kind: tab.slice(0, -1), id } };
    if (tab === "lightpaths") return { ...line, ...this.describeLightpath(item) };
    const isFromEventRecord = "now" in item;
    if (isFromEventRecord) {
      const fields = describeAffectedEntry(item);
      const text = item.source ? `${this.formatNodes([item.source, item.target])}, ${fields.text}` : capitalise(fields.text);
      return { ...line, ...fields, text };
    }
    const demand = tab === "flows" && `${this.formatNodes(this.getEndpoints(item))}, ${formatRange(item.request.gbps)} Gbps`;
    if (item.lost) return { ...line, text: demand ? `${demand}, lost: ${item.reason}` : `Lost: ${item.reason}`, isAlert: true };
    const tags = [element && listUses(item, element).join(" and "), hasSwitched(item) && "switched to backup"];
    const text = demand || `on ${this.formatNodes([...new Set(Object.values(item.hosts))], ", ")}`;
    return { ...line, text, tag: tags.filter(Boolean).join(", "), warning: findMissingBackup(item) };
  }

  describeLightpath(lightpath) {
    const kinds = ["slice", "flow"].filter((kind) => lightpath[`${kind}s`] > 0);
    const counts = kinds.map((kind) => formatCount(lightpath[`${kind}s`], kind));
    return {
      title: `λ${lightpath.wavelength}`,
      text: [this.formatNodes(lightpath.path, " - "), ...counts].join(", "),
      tag: LIGHTPATH_TAGS[lightpath.use],
      warning: this.isLightpathDown(lightpath) && "down",
    };
  }
}
