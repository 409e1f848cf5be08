// The panel that reports on a node or link, and fails, restores and drains it.
//
// It never infers an outcome from the response to a change, which may be lost or may answer a repeated request.
// It shows only the state that it reads back from the controller.

import { getEventPath, sendRequest } from "./api.js";
import { $, createElement, createOpenHandler, updateList } from "./dom.js";
import { describeElement, isInUse } from "./element_report.js";
import { capitalise } from "./format.js";
import { PreviewDialog, fetchPreview } from "./preview.js";

const CLICK_GUARD_MS = 700; // a button that has just appeared under the pointer ignores the rest of a double click
// The words for each event. Its key is that of /v1/load which lists the elements that it has happened to.
const EVENT_TEXTS = {
  failed: { noun: "failure", verb: "fail", undoVerb: "restore", undoButton: "Restore", suffix: "" },
  drained: { noun: "drain", verb: "drain", undoVerb: "end the drain of", undoButton: "End drain", suffix: " (drained)" },
};

const isRepeatedClick = (event) => event.detail > 1;

export class ElementPanel {
  isLive = false; // whether the page's data is recent
  isBusy = false; // whether a request by the user is in progress
  element = null; // the selected node or link
  canFail = false; // whether `element` is known not to have failed
  canDrain = false; // whether a drain of `element` could change anything
  layoutChangedAt = 0; // when a button last appeared or moved
  outages = []; // the { element, event } of each failure and drain
  pendingError = null; // the { element, event, isActive, message } of a request that did not succeed

  // `onChange(element)` is called after each attempt to change the state of an element.
  constructor(network, describer, onChange) {
    this.network = network;
    this.describer = describer;
    this.onChange = onChange;
    this.dialog = new PreviewDialog(network);
    $("outages").replaceChildren();
    $("fail").onclick = () => this.openConfirmation(this.element, "failed");
    $("drain").onclick = () => this.openConfirmation(this.element, "drained");
    $("cancel").onclick = (click) => {
      if (!isRepeatedClick(click)) this.dialog.close();
    };
  }

  // `records` is the result of `fetchElementRecords`. It is undefined until it has been fetched.
  showElement(element, records) {
    this.element = element;
    this.canFail = records?.failed.failed === false;
    this.canDrain = this.canFail && (!records.drained?.drained || isInUse(records.usage));
    updateList($("report"), records ? describeElement(this.describer, element, records) : []);
    if (records?.failed.failed) this.dialog.close();
    this.updateButtons();
  }

  // Lists the failed and the drained elements, given the response of /v1/load.
  showOutages(load) {
    const outages = Object.keys(EVENT_TEXTS).flatMap((event) =>
      ["node", "link"].flatMap((kind) => load[event][`${kind}s`].map((id) => ({ element: { kind, id }, event }))),
    );
    if (JSON.stringify(outages) !== JSON.stringify(this.outages)) this.layoutChangedAt = performance.now();
    this.outages = outages;
    updateList($("outages"), outages, (outage) => this.renderOutage(outage));
    this.clearResolvedError();
    this.updateButtons();
  }

  renderOutage({ element, event }) {
    const { undoButton, suffix } = EVENT_TEXTS[event];
    const name = capitalise(this.describer.formatElement(element)) + suffix;
    const undo = (click) => {
      if (!isRepeatedClick(click)) this.setEventActive(element, event, false);
    };
    const nameButton = createElement("button", { className: "name", onclick: createOpenHandler(element) }, name);
    const restoreButton = createElement("button", { className: "restore", onclick: undo }, undoButton);
    return createElement("li", { className: event }, nameButton, restoreButton);
  }

  isEventActive({ kind, id }, event) {
    return this.outages.some((outage) => outage.event === event && outage.element.kind === kind && outage.element.id === id);
  }

  // Removes the error message of a request once its element is seen in the state that was requested.
  clearResolvedError() {
    if (!this.pendingError) return;
    const { element, event, isActive, message } = this.pendingError;
    if (this.isEventActive(element, event) !== isActive) return;
    if ($("notice").textContent === message) $("notice").textContent = "";
    this.pendingError = null;
  }

  setLive(isLive) {
    this.isLive = isLive;
    this.updateButtons();
  }

  updateButtons() {
    const isReady = this.isLive && !this.isBusy;
    const isLayoutStable = performance.now() - this.layoutChangedAt > CLICK_GUARD_MS;
    $("fail").disabled = !(isReady && this.canFail);
    $("drain").disabled = !(isReady && this.canDrain);
    for (const button of document.querySelectorAll("#confirm, .restore")) button.disabled = !(isReady && isLayoutStable);
  }

  guardAgainstDoubleClick() {
    this.layoutChangedAt = performance.now();
    this.updateButtons();
  }

  // Shows a dry run of the failure or drain of `element`, and asks for confirmation.
  async openConfirmation(element, event) {
    const { noun, verb } = EVENT_TEXTS[event];
    const preview = await this.runRequest({
      target: { element, event, isActive: true },
      verb: `preview the ${noun} of`,
      send: () => fetchPreview(this.network, element, event),
      noResponseHint: "Nothing changed.",
    });
    if (!preview) return;
    $("confirm-title").replaceChildren(createElement("span", {}, `${capitalise(verb)} ${this.describer.formatElement(element)}?`));
    $("confirm").textContent = `${capitalise(verb)} it`;
    $("confirm").className = event === "failed" ? "danger" : "";
    $("confirm").onclick = () => {
      this.dialog.close();
      $("main").inert = true; // closing the dialog has put it under the pointer
      setTimeout(() => ($("main").inert = false), CLICK_GUARD_MS);
      this.setEventActive(element, event, true);
    };
    this.guardAgainstDoubleClick();
    this.dialog.open(preview);
  }

  async setEventActive(element, event, isActive) {
    const { verb, undoVerb } = EVENT_TEXTS[event];
    await this.runRequest({
      target: { element, event, isActive },
      verb: isActive ? verb : undoVerb,
      send: () => sendRequest(getEventPath(element, event), { network: this.network.id }, isActive ? "PUT" : "DELETE"),
      noResponseHint: "It may have taken effect: while this page is live, it shows what is down or drained.",
    });
    this.guardAgainstDoubleClick();
    this.onChange(element);
  }

  // Returns the result of `send()`, with a progress message meanwhile. After an error it returns undefined,
  // and shows a message until the element is seen to enter the state `target`.
  async runRequest({ target, verb, send, noResponseHint }) {
    const action = `${verb} ${this.describer.formatElement(target.element)}`;
    const isRepeated = this.isEventActive(target.element, target.event) === target.isActive;
    $("notice").textContent = `Waiting for the controller to ${action}…`;
    this.isBusy = true;
    this.updateButtons();
    try {
      const result = await send();
      $("notice").textContent = "";
      return result;
    } catch (error) {
      const message = error.status
        ? `Could not ${action}: ${error.message}`
        : `No response to the request to ${action}. ${noResponseHint}`;
      $("notice").textContent = message;
      this.pendingError = isRepeated ? null : { ...target, message };
    } finally {
      this.isBusy = false;
      this.updateButtons();
    }
  }
}
