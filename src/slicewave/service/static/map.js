// The map of the network. Markers keep their size, so zooming in spreads a crowded region out.
// Lengths are in pixels. A rectangle is [left, top, right, bottom].

import { formatPercent } from "./format.js";

const MARGIN = 26;
const MAX_STRETCH = 1.7; // of one axis relative to the other; more fills the frame, and distorts a geographic map
const MAX_LABELS = 300;
const LABEL_HEIGHT = 14;
const LABEL_CLEARANCE = 2; // a label must be this much nearer to its own node than to any other
const LABEL_DIRECTIONS = [[1, 0], [-1, 0], [0, -1], [0, 1], [1, -1], [-1, -1], [1, 1], [-1, 1]];
const LINK_LABEL_POSITIONS = [0.5, 0.35, 0.65]; // parameters of the link's Bézier curve
const PRINT_SIZE = { width: 680, height: 480 };
const NODE_CLICK_RADIUS = 14; // within this distance a click selects a node, and not a link that ends there
const MAX_CLICK_MOVEMENT = 6; // a pointer that moves farther is dragging

export const getUtilisationColour = (fraction) => `hsl(212 ${25 + 60 * fraction}% ${84 - 62 * fraction}%)`;

const textMeasurer = document.createElement("canvas").getContext("2d");

function appendSvgElement(parent, tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  setAttributes(element, attributes);
  return parent.appendChild(element);
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
}

// Appends the group for a node or link, with a `tag` shape for each of `classNames`, and a tooltip.
function appendMarker(layer, kind, id, tag, classNames) {
  const group = appendSvgElement(layer, "g", { [`data-${kind}`]: id });
  const shapes = classNames.map((name) => appendSvgElement(group, tag, { class: name }));
  return { group, shapes, tooltip: appendSvgElement(group, "title") };
}

// Colours the marker of a node or link. `utilisation` is undefined if the map's view has none for it.
function updateMarker({ name, group, shapes, tooltip }, colourAttribute, utilisation, isDown, isDrained) {
  const states = [isDrained && "drained", utilisation !== undefined && `${formatPercent(utilisation)} utilisation`];
  const text = [name, isDown ? "down" : states.filter(Boolean).join(", ")].filter(Boolean).join(": ");
  if (tooltip.textContent === text) return;
  tooltip.textContent = text;
  shapes[1].setAttribute(colourAttribute, getUtilisationColour(utilisation ?? 0));
  group.classList.toggle("failed", isDown);
  group.classList.toggle("drained", isDrained && !isDown);
}

const computeDistance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

function computeRectangleDistance([left, top, right, bottom], { x, y }) {
  return Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom));
}

function areDisjoint([left, top, right, bottom], [otherLeft, otherTop, otherRight, otherBottom]) {
  return right < otherLeft || left > otherRight || bottom < otherTop || top > otherBottom;
}

// Returns the largest cosine between the directions from `node` to a label and to any of its links, at least 0.5.
function computeLinkAlignment(node, [left, top, right, bottom]) {
  const labelAngle = Math.atan2((top + bottom) / 2 - node.y, (left + right) / 2 - node.x);
  const computeCosine = ({ x, y }) => Math.cos(Math.atan2(y - node.y, x - node.x) - labelAngle);
  return node.controlPoints.reduce((max, point) => Math.max(max, computeCosine(point)), 0.5);
}

export class NetworkMap {
  static resizeObserver;

  zoom = { scale: 1, x: 0, y: 0 };
  frame = null; // the { width, height } of the SVG element
  nodeNotes = new Map(); // the id of each highlighted node -> the text to add to its label
  linkLabels = new Map(); // the id of a link -> the wavelengths to write on it
  selectedNodeId = null;

  // `onSelect` is called with the { kind, id } of a clicked node or link, or with null for the background.
  constructor(svg, network, onSelect) {
    this.svg = svg;
    this.onSelect = onSelect;
    svg.replaceChildren();
    const linkLayer = appendSvgElement(svg, "g");
    const nodeLayer = appendSvgElement(svg, "g");
    this.linkLabelLayer = appendSvgElement(svg, "g");
    const labelLayer = appendSvgElement(svg, "g");
    this.nodes = network.nodes.map((node) => ({
      ...node,
      ...appendMarker(nodeLayer, "node", node.id, "circle", ["halo", "node"]),
      labelElement: appendSvgElement(labelLayer, "text"),
      controlPoints: [], // of its links' Bézier curves
    }));
    const nodesById = new Map(this.nodes.map((node) => [node.id, node]));
    this.links = network.links.map((link) => {
      const endpoints = [nodesById.get(link.source), nodesById.get(link.target)];
      const controlPoint = {}; // `layOut` sets its x and y
      for (const node of endpoints) node.controlPoints.push(controlPoint);
      const marker = appendMarker(linkLayer, "link", link.id, "path", ["halo", "link", "hit-area"]);
      return { ...link, ...marker, endpoints, controlPoint };
    });
    this.extents = [this.computeExtent(0), this.computeExtent(1)];
    this.addPointerHandlers();
    this.addResizeHandlers();
  }

  // Returns the range that the nodes and the links' midpoints cover on `axis`, in the network's coordinates.
  computeExtent(axis) {
    const midpoints = this.links.map(({ endpoints: [a, b], drawn_towards }) => (a.drawn_at[axis] + b.drawn_at[axis]) / 4 + drawn_towards[axis] / 2);
    const values = [...this.nodes.map((node) => node.drawn_at[axis]), ...midpoints];
    const min = values.reduce((a, b) => Math.min(a, b));
    const max = values.reduce((a, b) => Math.max(a, b));
    return { centre: (min + max) / 2, size: max - min || 1e-9 };
  }

  // The utilisations are arrays in the network's order. `nodeUtilisation` may be null.
  showUtilisation(nodeUtilisation, linkUtilisation, { failed, drained }) {
    const [isFailed, isDrained] = [failed, drained].map(({ nodes, links }) => {
      const nodeIds = new Set(nodes);
      const linkIds = new Set(links);
      return ({ id, endpoints }) => (endpoints ? linkIds.has(id) || endpoints.some((node) => nodeIds.has(node.id)) : nodeIds.has(id));
    });
    this.nodes.forEach((node, index) => updateMarker(node, "fill", nodeUtilisation?.[index], isFailed(node), isDrained(node)));
    this.links.forEach((link, index) => updateMarker(link, "stroke", linkUtilisation[index], isFailed(link), isDrained(link)));
  }

  // Highlights the nodes and links of a slice, flow or lightpath.
  highlightEntry({ nodeNotes, linkNotes, workingLinks, backupLinks }) {
    const linkLabels = new Map([...linkNotes].map(([id, notes]) => [id, [...notes].join(" ")]));
    const haveNotesChanged = JSON.stringify([[...nodeNotes], [...linkLabels]]) !== JSON.stringify([[...this.nodeNotes], [...this.linkLabels]]);
    this.nodeNotes = nodeNotes;
    this.linkLabels = linkLabels;
    for (const node of this.nodes) node.group.classList.toggle("highlighted", nodeNotes.has(node.id));
    for (const { group, id } of this.links) {
      group.classList.toggle("highlighted", workingLinks.has(id));
      group.classList.toggle("backup", backupLinks.has(id) && !workingLinks.has(id));
    }
    if (haveNotesChanged) this.layOutLabels();
  }

  // Marks the node or link `element` as selected, or none if it is null.
  selectElement(element) {
    for (const { group } of [...this.nodes, ...this.links]) {
      group.classList.toggle("selected", Boolean(element) && group.dataset[element.kind] === element.id);
    }
    this.selectedNodeId = element?.kind === "node" ? element.id : null;
    this.layOutLabels();
  }

  // Zooms about the point `centre` of the frame, and then pans by `offset`.
  zoomBy(factor, centre = { x: this.frame.width / 2, y: this.frame.height / 2 }, offset = { x: 0, y: 0 }) {
    const { zoom, frame } = this;
    const clampedFactor = Math.max(1 / zoom.scale, factor);
    zoom.scale *= clampedFactor;
    for (const [axis, size] of [["x", frame.width], ["y", frame.height]]) {
      const position = centre[axis] + (zoom[axis] - centre[axis]) * clampedFactor + offset[axis];
      zoom[axis] = Math.min(0, Math.max(size * (1 - zoom.scale), position));
    }
    this.svg.classList.toggle("zoomed", zoom.scale > 1.001);
    this.layOut();
  }

  addPointerHandlers() {
    const { svg } = this;
    const activePointers = new Map(); // pointer id -> its latest position
    let movement = 0; // since a pointer was last pressed
    const getPosition = (event) => {
      const { left, top } = svg.getBoundingClientRect();
      return { x: event.clientX - left, y: event.clientY - top };
    };
    const releasePointer = (event) => activePointers.delete(event.pointerId);
    svg.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 400), getPosition(event));
    };
    svg.onpointerdown = (event) => {
      activePointers.set(event.pointerId, getPosition(event));
      movement = 0;
    };
    svg.onpointerup = releasePointer;
    svg.onpointercancel = releasePointer;
    svg.onpointerleave = releasePointer;
    svg.onpointermove = (event) => {
      const previous = activePointers.get(event.pointerId);
      if (!previous) return;
      const current = getPosition(event);
      const otherPointer = [...activePointers.values()].find((point) => point !== previous);
      activePointers.set(event.pointerId, current);
      movement += computeDistance(previous, current);
      if (otherPointer) {
        const pinchFactor = computeDistance(current, otherPointer) / (computeDistance(previous, otherPointer) || 1);
        this.zoomBy(pinchFactor, otherPointer);
      } else {
        this.zoomBy(1, current, { x: current.x - previous.x, y: current.y - previous.y });
      }
    };
    svg.onclick = (event) => {
      if (movement <= MAX_CLICK_MOVEMENT) this.onSelect(this.findElement(getPosition(event), event.target));
    };
  }

  // Returns the node near `point`, or else the link that the SVG element `target` belongs to, or else null.
  findElement(point, target) {
    const nearestNode = this.nodes.reduce((a, b) => (computeDistance(a, point) <= computeDistance(b, point) ? a : b));
    const maxDistance = Math.min(NODE_CLICK_RADIUS, 2 * this.nodeRadius + 3);
    if (computeDistance(nearestNode, point) < maxDistance) return { kind: "node", id: nearestNode.id };
    const linkId = target.closest("[data-link]")?.dataset.link;
    return linkId === undefined ? null : { kind: "link", id: linkId };
  }

  addResizeHandlers() {
    const { svg } = this;
    const fitToFrame = (frame) => {
      this.frame = frame;
      svg.setAttribute("viewBox", `0 0 ${frame.width} ${frame.height}`);
      if (frame.width) this.zoomBy(1);
    };
    const fitToScreen = () => fitToFrame(svg.getBoundingClientRect());
    window.onbeforeprint = () => fitToFrame(PRINT_SIZE); // a ResizeObserver does not see the size on paper
    window.onafterprint = fitToScreen;
    NetworkMap.resizeObserver?.disconnect();
    NetworkMap.resizeObserver = new ResizeObserver(fitToScreen);
    NetworkMap.resizeObserver.observe(svg);
  }

  // Positions every node, link and label for the current frame and zoom.
  layOut() {
    const { width, height } = this.frame;
    const { zoom } = this;
    const [xExtent, yExtent] = this.extents;
    const maxScales = [(0.9 * width - MARGIN) / xExtent.size, (height - 2 * MARGIN) / yExtent.size];
    const [scaleX, scaleY] = maxScales.map((scale) => Math.min(scale, MAX_STRETCH * Math.min(...maxScales)));
    const toFrame = ([x, y]) => ({
      x: zoom.x + zoom.scale * (width / 2 + scaleX * (x - xExtent.centre)),
      y: zoom.y + zoom.scale * (height / 2 - scaleY * (y - yExtent.centre)),
    });
    const areaPerNode = (zoom.scale * width * height) / this.nodes.length;
    this.nodeRadius = Math.max(2, Math.min(8, 0.07 * Math.sqrt(areaPerNode)));
    this.svg.style.setProperty("--link-width", Math.max(1.5, 0.4 * this.nodeRadius));
    for (const node of this.nodes) {
      Object.assign(node, toFrame(node.drawn_at));
      const [halo, circle] = node.shapes;
      setAttributes(halo, { cx: node.x, cy: node.y, r: this.nodeRadius + 3 });
      setAttributes(circle, { cx: node.x, cy: node.y, r: this.nodeRadius });
    }
    for (const { endpoints: [a, b], controlPoint, drawn_towards, shapes } of this.links) {
      Object.assign(controlPoint, toFrame(drawn_towards));
      const pathData = `M${a.x},${a.y}Q${controlPoint.x},${controlPoint.y} ${b.x},${b.y}`;
      for (const shape of shapes) shape.setAttribute("d", pathData);
    }
    this.layOutLabels();
  }

  // Gives each label the free position that points farthest away from its node's links.
  // A label is omitted unless it is nearest to its own node. Those of highlighted and selected nodes go first,
  // and may take any free position, because they are coloured like their nodes.
  layOutLabels() {
    if (!this.frame?.width) return;
    const { width, height } = this.frame;
    const isEmphasised = (node) => this.nodeNotes.has(node.id) || node.id === this.selectedNodeId;
    const visibleNodes = this.nodes.filter(({ x, y }) => x > 0 && x < width && y > 0 && y < height);
    const plainNodes = visibleNodes.length > MAX_LABELS ? [] : visibleNodes.filter((node) => !isEmphasised(node));
    plainNodes.sort((a, b) => b.controlPoints.length - a.controlPoints.length); // by descending degree
    const occupied = this.layOutLinkLabels();
    for (const node of this.nodes) node.labelElement.textContent = "";
    for (const node of [...visibleNodes.filter(isEmphasised), ...plainNodes]) {
      textMeasurer.font = `${isEmphasised(node) ? "bold " : ""}12px system-ui, sans-serif`;
      const textWithNote = [node.short_name, this.nodeNotes.get(node.id)].filter(Boolean).join(": ");
      const text = textMeasurer.measureText(textWithNote).width < 0.7 * width ? textWithNote : node.short_name;
      const candidates = this.listLabelRectangles(node, textMeasurer.measureText(text).width)
        .filter((candidate) => occupied.every((other) => areDisjoint(candidate, other)))
        .sort((a, b) => computeLinkAlignment(node, a) - computeLinkAlignment(node, b));
      const isUnambiguous = (candidate) => {
        const distance = computeRectangleDistance(candidate, node);
        const isFarther = (other) => other === node || computeRectangleDistance(candidate, other) > distance + LABEL_CLEARANCE;
        return distance > this.nodeRadius && visibleNodes.every(isFarther);
      };
      const rectangle = candidates.find(isUnambiguous) ?? (isEmphasised(node) ? candidates[0] : undefined);
      if (!rectangle) continue;
      occupied.push(rectangle);
      const [left, top] = rectangle;
      node.labelElement.textContent = text;
      setAttributes(node.labelElement, { x: left, y: top + 11, class: isEmphasised(node) ? "highlighted" : "" });
    }
  }

  // Writes each of `linkLabels` on its link, as near the middle as is free, and returns their rectangles.
  layOutLinkLabels() {
    const occupied = [];
    this.linkLabelLayer.replaceChildren();
    textMeasurer.font = "bold 12px system-ui, sans-serif";
    for (const { id, endpoints: [a, b], controlPoint } of this.links.filter((link) => this.linkLabels.has(link.id))) {
      const text = this.linkLabels.get(id);
      const halfWidth = textMeasurer.measureText(text).width / 2;
      const candidates = LINK_LABEL_POSITIONS.map((t) => {
        const [x, y] = ["x", "y"].map((axis) => (1 - t) ** 2 * a[axis] + 2 * t * (1 - t) * controlPoint[axis] + t ** 2 * b[axis]);
        return [x - halfWidth, y - LABEL_HEIGHT / 2, x + halfWidth, y + LABEL_HEIGHT / 2];
      });
      const rectangle = candidates.find((candidate) => occupied.every((other) => areDisjoint(candidate, other)));
      if (!rectangle) continue;
      occupied.push(rectangle);
      const [left, top] = rectangle;
      const attributes = { x: left + halfWidth, y: top + 11, class: "wavelengths", "data-on-link": id };
      appendSvgElement(this.linkLabelLayer, "text", attributes).textContent = text;
    }
    return occupied;
  }

  // Returns the candidate rectangles for a label of `node`, one in each direction, all inside the frame.
  listLabelRectangles(node, textWidth) {
    const clamp = (value, max) => Math.max(3, Math.min(value, max - 3));
    return LABEL_DIRECTIONS.map(([dx, dy]) => {
      const gap = (this.nodeRadius + 4) / Math.hypot(dx, dy);
      const left = clamp(node.x - textWidth / 2 + dx * (gap + textWidth / 2), this.frame.width - textWidth);
      const top = clamp(node.y + dy * gap + ((dy - 1) * LABEL_HEIGHT) / 2, this.frame.height - LABEL_HEIGHT);
      return [left, top, left + textWidth, top + LABEL_HEIGHT];
    });
  }
}
