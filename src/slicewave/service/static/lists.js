// The tabs, filters and pages of the list of slices, flows, lightpaths, full elements or rejections.

import { sendRequest } from "./api.js";
import { $, createElement, updateList } from "./dom.js";
import { capitalise } from "./format.js";

const PAGE_SIZE = 50;
const EVENT_NOUNS = { failed: "failure", drained: "drain" };

export class ListPanel {
  activeTab;
  pageCursors = [""]; // the `after` of each page, up to the one that is shown
  nextCursor = null;
  filter = null; // the { kind, id } of the node, link or lightpath by which the lists are filtered
  event = null; // "failed" or "drained", to list what that event of `filter` affected, if it has a record

  // `onChange()` is called when the list must be fetched again, and `onOpenTab(tab)` before that for a new tab.
  constructor(onChange, onOpenTab) {
    this.onChange = onChange;
    this.onOpenTab = onOpenTab;
    $("list-filter").onclick = () => {
      this.filter = null;
      this.goToFirstPage();
    };
    $("search").oninput = () => this.goToFirstPage();
    $("use-filter").onchange = () => this.goToFirstPage();
    $("status-filter").onchange = () => this.goToFirstPage();
    $("previous").onclick = () => this.goToPage(this.pageCursors.slice(0, -1));
    $("next").onclick = () => this.goToPage([...this.pageCursors, this.nextCursor]);
  }

  showNetwork(network, describer) {
    this.describer = describer;
    const tabs = Object.keys(network.solvers);
    if (network.solvers.flows) tabs.push("lightpaths");
    tabs.push("fullest", "rejections");
    $("tabs").replaceChildren(
      ...tabs.map((tab) => createElement("button", { id: `tab-${tab}`, onclick: () => this.openTab(tab) }, capitalise(tab))),
    );
    if (!tabs.includes(this.activeTab)) this.activeTab = tabs[0];
    this.pageCursors = [""];
    $("items").replaceChildren();
  }

  // Replaces all the filters, so that none of the earlier ones can hide what the caller wants to list.
  setFilters({ filter = null, event = null, use = "", status = "" }) {
    this.filter = filter;
    this.event = event;
    $("search").value = "";
    $("use-filter").value = use;
    $("status-filter").value = status;
  }

  openTab(tab) {
    this.activeTab = tab;
    this.onOpenTab(tab);
    this.goToFirstPage();
  }

  goToFirstPage() {
    this.goToPage([""]);
  }

  goToPage(cursors) {
    this.pageCursors = cursors;
    $("previous").disabled = true;
    $("next").disabled = true;
    this.onChange();
  }

  isSliceOrFlowTab() {
    return this.activeTab === "slices" || this.activeTab === "flows";
  }

  isSearchableTab() {
    return this.isSliceOrFlowTab() || this.activeTab === "rejections";
  }

  // Returns `filter` if it applies to the active tab, or else null.
  getActiveFilter() {
    const filtersLightpaths = this.activeTab === "lightpaths" && this.filter?.kind !== "lightpath";
    return this.isSliceOrFlowTab() || filtersLightpaths ? this.filter : null;
  }

  // Returns the current page of the active tab. `records` are those of the selected element, if there is one.
  // `resources` are those that the map's colours show.
  async fetchPage(records, resources) {
    const { activeTab } = this;
    if (activeTab === "fullest") return fetchUtilisationRanking(resources);
    const path = `v1/${activeTab}`;
    const search = this.isSearchableTab() ? $("search").value.trim() : "";
    if (activeTab === "rejections") return sendRequest(path, { search });
    const status = this.isSliceOrFlowTab() ? $("status-filter").value : "";
    const record = this.isSliceOrFlowTab() && this.filter && records?.[this.event];
    if (record?.moved) return this.getAffectedEntryPage(record, search.toLowerCase(), status);
    const filter = status === "lost" ? null : this.getActiveFilter(); // a lost entry uses no element
    const parameters = { status, requests: activeTab === "flows" };
    if (filter) Object.assign(parameters, { [filter.kind]: filter.id, use: $("use-filter").value });
    // An exact match goes first: a search for "7" would otherwise list "107" before "7".
    const needsExactMatch = search && this.pageCursors.length === 1;
    const [page, exactMatch] = await Promise.all([
      sendRequest(path, { ...parameters, search, after: this.pageCursors.at(-1), limit: PAGE_SIZE }),
      needsExactMatch && sendRequest(path, { ...parameters, id: search }),
    ]);
    return { ...page, filter, items: [...(exactMatch?.items ?? []), ...page.items] };
  }

  getAffectedEntryPage({ lost, moved }, search, status) {
    const after = this.pageCursors.at(-1);
    const matches = [...lost, ...moved]
      .filter(({ kind, id }) => `${kind}s` === this.activeTab && id > after && id.toLowerCase().includes(search))
      .filter((entry) => !status || entry.now === status)
      .sort((a, b) => (a.id < b.id ? -1 : 1));
    const next = matches.length > PAGE_SIZE ? matches[PAGE_SIZE - 1].id : null;
    return { items: matches.slice(0, PAGE_SIZE), next, filter: this.filter, event: this.event };
  }

  // Shows a result of `fetchPage`, with the controls of exactly those filters that apply to it.
  showPage({ items, next = null, filter, event }) {
    const { activeTab, describer } = this;
    const isFirstPage = this.pageCursors.length === 1;
    const element = filter?.kind === "lightpath" ? null : filter;
    this.nextCursor = next;
    $("previous").disabled = isFirstPage;
    $("next").disabled = next === null;
    $("pager").hidden = isFirstPage && next === null;
    $("filters").hidden = !this.isSearchableTab();
    $("status-filter").hidden = !this.isSliceOrFlowTab();
    $("element-filters").hidden = !filter;
    $("use-filter").hidden = Boolean(event);
    if (filter) {
      const relation = event ? `Affected by the ${EVENT_NOUNS[event]} of` : "Only on";
      $("list-filter").textContent = `${relation} ${element ? describer.formatElement(element) : `lightpath ${filter.id}`}\u00a0✕`;
    }
    const isSearching = this.isSearchableTab() && $("search").value.trim();
    const isFiltered = filter || isSearching || (this.isSliceOrFlowTab() && $("status-filter").value);
    $("items").dataset.empty = isFiltered ? "None matches the filters above" : "None";
    for (const button of $("tabs").children) button.ariaPressed = button.id === `tab-${activeTab}`;
    updateList($("items"), items.map((item) => describer.describeListItem(activeTab, item, element)));
  }
}

// Each resource has its own quota, so nodes do not displace links.
async function fetchUtilisationRanking(resources) {
  const limit = PAGE_SIZE / resources.length;
  const pages = await Promise.all(resources.map((resource) => sendRequest("v1/fullest", { resource, limit })));
  return { items: pages.flatMap((page) => page.items).sort((a, b) => b.share - a.share) };
}
