// Fetches and describes the state of one node or link: its failure or drain, and what uses it.

import { getEventPath, sendRequest } from "./api.js";
import { capitalise, formatCount, formatNumber, formatTime } from "./format.js";
import { describeImpact } from "./impact.js";

const MAX_REMAINING_LINES = 20;

// Returns the records of the failure and of any drain of `element`, and its usage. `load` is /v1/load.
export async function fetchElementRecords(element, load) {
  const { kind, id } = element;
  const [failed, drained, usage] = await Promise.all([
    sendRequest(getEventPath(element, "failed")),
    load.drained[`${kind}s`].includes(id) ? sendRequest(getEventPath(element, "drained")) : undefined,
    sendRequest(`v1/usage/${kind}s/${encodeURIComponent(id)}`),
  ]);
  return { failed, drained, usage };
}

export const isInUse = ({ slices, flows }) => slices.working + slices.backup + flows.working + flows.backup > 0;

const formatSince = ({ time }) => (time ? ` since ${formatTime(1000 * time)}` : "");

// Returns the lines of the report on `element`. `records` is the result of `fetchElementRecords`.
export function describeElement(describer, element, { failed, drained, usage }) {
  const name = capitalise(describer.formatElement(element));
  const describeEndpoints = (event, state) =>
    describer.listAffectedEndpoints(element, event).map((node) => ({
      text: `${name} is ${state}, because ${describer.formatElement(node)} is ${state}.`,
      isAlert: true,
      linkTarget: node,
    }));
  const lines = describeEndpoints("failed", "down");
  if (failed.failed) {
    lines.push({ text: `${name} is down${formatSince(failed)}.`, isAlert: true }, ...describeImpact(failed, "failed"));
  }
  if (lines.length > 0) return lines;
  lines.push(...describeEndpoints("drained", "drained"));
  if (drained?.drained) {
    const outcome = isInUse(usage) ? "It is still in use." : "No slice or flow uses it.";
    lines.push({ title: `${name} is drained${formatSince(drained)}.`, text: outcome, isAlert: isInUse(usage) });
    lines.push(...describeImpact(drained, "drained"));
  }
  return [...lines, ...describer.describeUtilisation(element), ...describeUsage(usage), ...describeRemaining(drained)];
}

function describeRemaining({ remaining = [] } = {}) {
  const lines = remaining.slice(0, MAX_REMAINING_LINES).map(({ kind, id, reason }) => ({
    title: `${capitalise(kind)} ${id}`,
    text: `was not moved: ${reason}`,
    isAlert: true,
    linkTarget: { kind, id },
  }));
  const otherCount = remaining.length - lines.length;
  return otherCount > 0 ? [...lines, { text: `and ${formatCount(otherCount, "other")}` }] : lines;
}

// Returns a line for the working routes and one for the backups that use an element, if there are any.
function describeUsage(usage) {
  return ["working", "backup"].flatMap((use) => {
    const kinds = ["slice", "flow"].filter((kind) => usage[`${kind}s`][use] > 0);
    if (kinds.length === 0) return [];
    const phrases = [kinds.map((kind) => formatCount(usage[`${kind}s`][use], kind)).join(" and ")];
    if (usage.bandwidth[use]) phrases.push(`${formatNumber(usage.bandwidth[use])} bandwidth`);
    if (usage.lightpaths[use]) {
      phrases.push(formatCount(usage.lightpaths[use], use === "backup" ? "backup-only lightpath" : "lightpath"));
    }
    const linkTarget = { kind: "element-users", id: `${kinds[0]}s`, use };
    return [{ title: capitalise(use), text: phrases.join(", "), linkTarget }];
  });
}
