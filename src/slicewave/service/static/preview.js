// The dialog that shows the dry run of a failure or a drain, and says when that is out of date.

import { getEventPath, sendRequest } from "./api.js";
import { $, updateList } from "./dom.js";
import { formatTime } from "./format.js";
import { describeDryRun } from "./impact.js";

// A dry run delays all decisions. A slow one is therefore repeated only at the user's request, and a fast
// one only after a pause of several times its duration.
const MAX_AUTOMATIC_DURATION_MS = 250;
const DRY_RUN_BACKOFF = 2;

async function fetchLatestSeq(network) {
  const [collection] = Object.keys(network.solvers);
  return (await sendRequest(`v1/${collection}`, { limit: 1 })).seq;
}

// Returns the preview of `event`, which is "failed" or "drained", for the node or link `element`.
export async function fetchPreview(network, element, event) {
  const seq = await fetchLatestSeq(network);
  const timeMs = Date.now();
  const report = await sendRequest(getEventPath(element, event), { network: network.id, dry_run: true }, "PUT");
  return { element, event, seq, timeMs, durationMs: Date.now() - timeMs, lines: describeDryRun(report) };
}

export class PreviewDialog {
  preview = null; // the dry run that is shown

  constructor(network) {
    this.network = network;
    this.close();
    $("update-preview").onclick = () => this.refresh(true);
  }

  open(preview) {
    this.showPreview(preview);
    $("confirm-dialog").showModal();
  }

  close() {
    $("confirm-dialog").close();
  }

  showPreview(preview) {
    this.preview = preview;
    updateList($("preview"), preview.lines);
    $("preview-age").textContent = "";
    $("update-preview").hidden = true;
  }

  // Marks an open preview as stale if the state has changed, and repeats it if it is fast or `isRequested`.
  async refresh(isRequested = false) {
    const { preview, network } = this;
    const isStillShown = () => $("confirm-dialog").open && preview === this.preview;
    if (!isStillShown() || preview.isRepeating) return;
    try {
      if ((await fetchLatestSeq(network)) === preview.seq || !isStillShown() || preview.isRepeating) return;
      const isSlow = preview.durationMs > MAX_AUTOMATIC_DURATION_MS;
      const isDue = Date.now() >= preview.timeMs + (1 + DRY_RUN_BACKOFF) * preview.durationMs;
      $("preview-age").textContent = `As of ${formatTime(preview.timeMs)}. The network has changed since.`;
      $("update-preview").hidden = !isSlow || isRequested;
      if (!isRequested && (isSlow || !isDue)) return;
      preview.isRepeating = true;
      const newPreview = await fetchPreview(network, preview.element, preview.event);
      if (isStillShown()) this.showPreview(newPreview);
    } catch {
      // The page's next refresh tries again, and reports a controller that does not respond.
      preview.isRepeating = false;
    }
  }
}
