// The live page. It polls the controller for everything that it shows, and marks its data when that is stale.
//
// An element is the { kind, id } of a node or link. An entry is the { kind, id } of a slice, flow or lightpath.

import { sendRequest } from "./api.js";
import { NetworkDescriber } from "./descriptions.js";
import { Details } from "./details.js";
import { $, createElement, updateList } from "./dom.js";
import { ElementPanel } from "./element_panel.js";
import { fetchElementRecords } from "./element_report.js";
import { capitalise, formatTime } from "./format.js";
import { ListPanel } from "./lists.js";
import { NetworkMap, getUtilisationColour } from "./map.js";

const POLL_INTERVAL_MS = 1000;
const STATUS_INTERVAL_MS = 100;
const MAX_AGE_MS = 4000; // measured from the request, since a late response may hold old data
const ZOOM_STEP = 1.6;
const NO_RESPONSE = "The controller does not respond";
const BUSY = "The controller is busy";
const WRONG_TOKEN = "That token is wrong";

// These four are recreated for each network.
let network;
let describer;
let map;
let elementPanel;

const lists = new ListPanel(refresh, showLayerOfTab);
let selectedEntry;
let selectedElement;

let pollTimer;
let latestRefreshId = 0; // a refresh that finishes after a later one has started shows nothing
let requestedAtMs; // when the data that is shown was requested
let refreshError = ""; // why the latest refresh failed, unless it timed out
let health = {}; // the `reason` of /health, and the `requestedAtMs` of that response

const isFlowView = () => $("view").value === "flows"; // otherwise the value is "slices RESOURCE"
const getViewResource = () => $("view").value.slice("slices ".length);
const areSlicesOnLightpaths = () => network.transport === "lightpaths";

function listViewResources() {
  if (isFlowView()) return ["wavelengths"];
  return [getViewResource(), areSlicesOnLightpaths() ? "wavelengths" : "bandwidth"];
}

function updateStatus() {
  if (!$("sign-in").hidden) return;
  const isLive = !refreshError && Date.now() - requestedAtMs < MAX_AGE_MS;
  if (isLive) {
    setStatus(health.reason || "Live", Boolean(health.reason));
  } else if (requestedAtMs) {
    // /health never waits for a decision, so if it has kept responding, a long operation holds the data back.
    const isBusy = health.requestedAtMs > Math.max(requestedAtMs + MAX_AGE_MS / 2, Date.now() - MAX_AGE_MS);
    const cause = refreshError || (isBusy ? BUSY : NO_RESPONSE);
    setStatus(`${cause}; this view of ${formatTime(requestedAtMs)} is out of date`, true);
  } else {
    setStatus(refreshError || "Connecting…", true);
  }
  $("status").dataset.printed = isLive ? ` at ${formatTime(requestedAtMs)}` : "";
  for (const id of ["main", "totals"]) $(id).classList.toggle("stale", !isLive);
  elementPanel?.setLive(isLive);
}

function setStatus(text, isError) {
  if ($("status").textContent !== text) $("status").textContent = text;
  $("status").className = isError ? "error" : "";
}

function setSignedIn(isSignedIn) {
  $("sign-in").hidden = isSignedIn;
  $("main").hidden = !isSignedIn;
}

function showSignInForm(errorMessage) {
  sessionStorage.removeItem("token");
  setSignedIn(false);
  $("confirm-dialog").close();
  $("totals").replaceChildren();
  setStatus(errorMessage, true);
  $("token").focus();
}

async function pollHealth() {
  const startedAtMs = Date.now();
  health = await sendRequest("health").then(({ reason }) => ({ reason, requestedAtMs: startedAtMs }), () => ({}));
  setTimeout(pollHealth, POLL_INTERVAL_MS);
}

// Fetches and shows all data, and schedules the next refresh.
async function refresh() {
  clearTimeout(pollTimer);
  const refreshId = ++latestRefreshId;
  const isSuperseded = () => refreshId !== latestRefreshId;
  const startedAtMs = Date.now();
  try {
    // This comes first and last, because the ids and capacities of the other responses depend on the network.
    const firstLoad = await sendRequest("v1/load");
    const newNetwork = firstLoad.network === network?.id ? null : await sendRequest("v1/network");
    if (isSuperseded()) return;
    if (newNetwork) showNetwork(newNetwork);
    if (firstLoad.network !== network.id) return refresh();
    const records = selectedElement ? await fetchElementRecords(selectedElement, firstLoad) : undefined;
    if (isSuperseded()) return;
    const [page, entryItem] = await Promise.all([lists.fetchPage(records, listViewResources()), fetchSelectedEntry()]);
    const load = await sendRequest("v1/load");
    if (isSuperseded()) return;
    if (load.network !== network.id) return refresh();
    setSignedIn(true);
    showLoad(load);
    lists.showPage(page);
    showSelectedEntry(entryItem);
    elementPanel.showElement(selectedElement, records);
    elementPanel.dialog.refresh();
    requestedAtMs = startedAtMs;
    refreshError = "";
  } catch (error) {
    if (isSuperseded()) return;
    if (error.status === 401) return showSignInForm(WRONG_TOKEN);
    refreshError = error.status ? capitalise(error.message) : NO_RESPONSE;
    if (!$("sign-in").hidden) setStatus(refreshError, true);
    else if (error.name === "TimeoutError" && requestedAtMs) refreshError = "";
  }
  updateStatus();
  pollTimer = setTimeout(refresh, POLL_INTERVAL_MS);
}

async function fetchSelectedEntry() {
  if (!selectedEntry) return undefined;
  const { kind, id } = selectedEntry;
  return (await sendRequest(`v1/${kind}s`, { id, requests: kind !== "lightpath" })).items[0];
}

// Rebuilds the page for a response of /v1/network. A network that has only changed keeps the user's selection.
function showNetwork(newNetwork) {
  const previous = { network, describer, zoom: map?.zoom, view: $("view").value };
  network = newNetwork;
  describer = new NetworkDescriber(network);
  const isRetained = ({ kind, id }) => previous.describer.names[kind].get(id) === describer.names[kind].get(id);
  const isSameNetwork =
    previous.network?.name === network.name &&
    `${Object.keys(previous.network.solvers)}` === `${Object.keys(network.solvers)}` &&
    network.nodes.some(({ id }) => isRetained({ kind: "node", id }));
  if (previous.network) {
    const change = isSameNetwork ? "The network changed" : "The controller started to serve another network";
    $("notice").textContent = `${change}; this page has shown it since ${formatTime(Date.now())}.`;
  }
  elementPanel = new ElementPanel(network, describer, selectElement);
  map = new NetworkMap($("map"), network, selectElement);
  $("name").textContent = network.name;
  const viewOptions = createViewOptions();
  $("view").replaceChildren(...viewOptions);
  if (viewOptions.some(({ value }) => value === previous.view)) $("view").value = previous.view;
  $("element").replaceChildren(new Option("Choose a node or link", ""), ...["node", "link"].map(createElementOptions));
  lists.showNetwork(network, describer);
  if (isSameNetwork) map.zoom = previous.zoom;
  else selectedEntry = null;
  if (!isSameNetwork || (selectedElement && !isRetained(selectedElement))) {
    selectedElement = null;
    lists.setFilters({});
  }
  requestedAtMs = undefined;
  $("totals").replaceChildren();
  $("detail").hidden = true;
  showSelectedElement();
}

function createViewOptions() {
  const options = [];
  if (network.solvers.slices) {
    const resources = new Set(["cpu", ...network.nodes.flatMap((node) => Object.keys(node.resources))]);
    const linkResource = areSlicesOnLightpaths() ? "spectrum" : "bandwidth";
    for (const name of resources) options.push(new Option(`${name} and ${linkResource} utilisation`, `slices ${name}`));
  }
  if (network.solvers.flows) options.push(new Option("Spectrum utilisation", "flows"));
  return options;
}

function createElementOptions(kind) {
  const group = createElement("optgroup", { label: `${capitalise(kind)}s` });
  const sortedNames = [...describer.names[kind]].sort(([, a], [, b]) => a.localeCompare(b));
  for (const [id, name] of sortedNames) group.append(new Option(name, JSON.stringify({ kind, id })));
  return group;
}

function showLoad(load) {
  const { slices, flows } = load;
  describer.load = load;
  if (isFlowView()) map.showUtilisation(null, flows.links, load);
  else map.showUtilisation(slices.nodes[getViewResource()], (areSlicesOnLightpaths() ? flows : slices).links, load);
  const countByStatus = (status) => (slices?.[status] ?? 0) + (flows?.[status] ?? 0);
  const totals = [
    { name: "slices", count: slices?.running },
    { name: "flows", count: flows?.running },
    { name: "lightpaths", count: flows?.lightpaths },
    { name: "wavelength-links", count: flows?.wavelength_links },
    { name: "lost", count: countByStatus("lost"), status: "lost" },
    { name: "without a full backup", count: countByStatus("unprotected"), status: "unprotected" },
  ];
  updateList($("totals"), totals.filter(({ count }) => count !== undefined), renderTotal);
  elementPanel.showOutages(load);
}

// Renders a count of the header. One that has a `status` and is not zero is a button that lists its entries.
function renderTotal({ name, count, status }) {
  const isButton = status && count > 0;
  const label = isButton ? createElement("button", { onclick: () => listEntriesWithStatus(status) }, name) : name;
  const value = createElement("dd", {}, count.toLocaleString("en"));
  return createElement("div", { className: isButton ? `alert ${status}` : "" }, createElement("dt", {}, label), value);
}

function listEntriesWithStatus(status) {
  const tabs = ["slices", "flows"].filter((tab) => describer.load[tab]?.[status] > 0);
  lists.setFilters({ status });
  lists.openTab(tabs.includes(lists.activeTab) ? lists.activeTab : tabs[0]);
}

// Shows the details of `selectedEntry`. `item` is its data, or undefined if it does not exist.
function showSelectedEntry(item) {
  for (const { linkTarget, firstChild: button } of $("items").children) {
    if (linkTarget) button.ariaPressed = linkTarget.kind === selectedEntry?.kind && linkTarget.id === selectedEntry.id;
  }
  const details = new Details(describer, selectedEntry?.kind, item);
  $("detail").hidden = !selectedEntry;
  $("detail-title").textContent = selectedEntry ? `${capitalise(selectedEntry.kind)} ${selectedEntry.id}` : "";
  updateList($("detail-lines"), details.lines);
  map.highlightEntry(details);
}

function showSelectedElement() {
  $("element").value = selectedElement ? JSON.stringify(selectedElement) : "";
  map.selectElement(selectedElement);
  elementPanel.showElement(selectedElement);
}

// Selects a node or link, or none if `element` is null or has been removed from the network.
function selectElement(element) {
  const exists = element && describer.names[element.kind].has(element.id);
  selectedElement = exists ? { kind: element.kind, id: element.id } : null;
  if (exists) lists.setFilters({ filter: selectedElement, event: "failed" });
  else lists.filter = null;
  showSelectedElement();
  lists.goToFirstPage();
}

// Switches the map's colours to the layer of the entries in `tab`.
function showLayerOfTab(tab) {
  if (tab === "slices" && isFlowView()) $("view").selectedIndex = 0;
  if (tab === "flows" || tab === "lightpaths") $("view").value = "flows";
}

// Handles a click on a line that has a `linkTarget`. The `id` of one that opens a list is its tab.
function openLinkTarget({ kind, id, lightpathId, event, use }) {
  if (kind === "lightpath-users") {
    lists.setFilters({ filter: { kind: "lightpath", id: lightpathId } });
    lists.openTab(id);
  } else if (kind === "affected-entries" || kind === "element-users") {
    lists.setFilters({ filter: selectedElement, event, use });
    lists.openTab(id);
  } else if (kind === "node" || kind === "link") {
    if (lists.activeTab === "fullest") lists.activeTab = getTabOfResource(kind);
    selectElement({ kind, id });
  } else {
    selectedEntry = { kind, id };
    refresh().then(() => $("detail").scrollIntoView({ block: "nearest" }));
  }
}

// Returns the tab that lists what fills an element of `kind` in the map's view.
function getTabOfResource(kind) {
  if (kind === "link" && areSlicesOnLightpaths()) return "lightpaths"; // these carry both slices and flows
  return isFlowView() ? "flows" : "slices";
}

$("main").addEventListener("open", (event) => openLinkTarget(event.detail));
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  const token = $("token").value.trim();
  $("token").value = "";
  if (!/^[!-~]+$/.test(token)) return showSignInForm(WRONG_TOKEN);
  sessionStorage.setItem("token", token);
  refresh();
};
$("view").onchange = refresh;
$("element").onchange = () => {
  $("notice").textContent = "";
  selectElement(JSON.parse($("element").value || "null"));
};
$("close-detail").onclick = () => {
  selectedEntry = null;
  showSelectedEntry();
  refresh();
};
$("zoom-in").onclick = () => map.zoomBy(ZOOM_STEP);
$("zoom-out").onclick = () => map.zoomBy(1 / ZOOM_STEP);
$("scale").style.background = `linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map(getUtilisationColour)})`;
setInterval(updateStatus, STATUS_INTERVAL_MS);
document.onvisibilitychange = updateStatus; // the browser throttles the timers of a hidden tab

pollHealth();
if (sessionStorage.getItem("token")) refresh();
else showSignInForm("");
