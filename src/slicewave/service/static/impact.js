// Describes what a failure or a drain would do, or did, to slices and flows.

import { formatCount, formatNumber } from "./format.js";
import { findMissingBackup } from "./routes.js";

const MAX_PREVIEW_LINES = 200; // per outcome
// Each outcome in the order in which it is listed, as a prediction and as a fact. Most are a decision's `change`.
const OUTCOMES = {
  lost: { predicted: "be lost", past: "lost" },
  remaining: { predicted: "remain on it" },
  migrated: { predicted: "move to other hosts", past: "moved to other hosts" },
  rerouted: { predicted: "be rerouted", past: "rerouted" },
  switched: { predicted: "switch to a backup", past: "switched to a backup" },
  lost_backup: { predicted: "lose a backup", past: "lost a backup" },
  new_backup: { predicted: "get a new backup", past: "given a new backup" },
  unknown: { past: "changed" }, // a change that an earlier release stored
};
// What has become of an entry since an event moved it, by its current status.
const LATER_STATUS_TEXTS = { unprotected: "no full backup", lost: "later lost", released: "later released" };

// Returns the words for the `change` of a decision, as in "rerouted".
export const formatChange = (change = "unknown") => OUTCOMES[change]?.past;

function formatKindCounts(entries) {
  const counts = [...Map.groupBy(entries, (entry) => entry.kind)].map(([kind, group]) => formatCount(group.length, kind));
  return counts.join(" and ") || "Nothing";
}

// Returns the lines that say what a failure or a drain would do, given the response to its dry run.
export function describeDryRun(report) {
  const listEntries = (key) => ["slice", "flow"].flatMap((kind) => (report[`${kind}s`]?.[key] ?? []).map((entry) => ({ kind, ...entry })));
  const moved = listEntries("moved");
  const entriesByOutcome = new Map([
    ["lost", listEntries("lost")],
    ["remaining", report.remaining],
    ...Map.groupBy(moved, (entry) => entry.change),
  ]);
  const sentences = [];
  const lines = [];
  for (const [outcome, { predicted }] of Object.entries(OUTCOMES)) {
    const entries = entriesByOutcome.get(outcome);
    if (!entries) continue;
    sentences.push(`${formatKindCounts(entries)} would ${predicted}.`);
    for (const entry of entries.slice(0, MAX_PREVIEW_LINES)) {
      const text = `${entry.kind} ${entry.id} would ${predicted}${entry.reason ? `: ${entry.reason}` : ""}`;
      lines.push({ text, isAlert: Boolean(entry.reason), warning: findMissingBackup(entry) });
    }
    if (entries.length > MAX_PREVIEW_LINES) {
      lines.push({ text: `and ${formatCount(entries.length - MAX_PREVIEW_LINES, "other")} would ${predicted}` });
    }
  }
  const unprotected = moved.filter(findMissingBackup);
  if (moved.length === 0) sentences.push("Nothing would be moved.");
  if (unprotected.length > 0) sentences.push(`Of those that change, ${formatKindCounts(unprotected)} would have no full backup.`);
  return [{ title: sentences.join("\n") }, ...lines];
}

// Returns the lines that say what `event`, which is "failed" or "drained", did, given its record.
export function describeImpact({ moved, lost }, event) {
  if (!moved) return [{ text: "The change feed does not go back that far." }];
  const kinds = ["slice", "flow"].filter((kind) => [...lost, ...moved].some((entry) => entry.kind === kind));
  if (kinds.length === 0) return [{ title: "Nothing was lost or moved." }];
  return kinds.map((kind) => {
    const movedEntries = moved.filter((entry) => entry.kind === kind);
    const entriesByChange = Map.groupBy(movedEntries, ({ change = "unknown" }) => change);
    const phrases = [`${formatCount(lost.filter((entry) => entry.kind === kind).length, kind)} lost`];
    for (const [change, { past }] of Object.entries(OUTCOMES)) {
      if (entriesByChange.has(change)) phrases.push(`${formatNumber(entriesByChange.get(change).length)} ${past}`);
    }
    const unprotectedCount = movedEntries.filter((entry) => entry.now === "unprotected").length;
    return {
      title: phrases.join(", "),
      text: "List them",
      warning: unprotectedCount > 0 && `${formatNumber(unprotectedCount)} without a full backup`,
      linkTarget: { kind: "affected-entries", id: `${kind}s`, event },
    };
  });
}

// Returns the fields of the line for an entry of an event's record.
export function describeAffectedEntry({ reason, change, now }) {
  if (!reason) return { text: formatChange(change), warning: LATER_STATUS_TEXTS[now] };
  if (now === "released") return { text: "lost, and later released" };
  return now === "lost" ? { text: `lost: ${reason}`, isAlert: true } : { text: "lost, and later readmitted" };
}
