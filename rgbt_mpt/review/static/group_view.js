// The list of clusters, or of one cluster's tracks.

import { convertToRectangle, createBoxElement, createElement, createSvgElement, formatCount, getElement } from "./dom.js";
import { getRoute, updateRoute } from "./route.js";

const HEADINGS = {
  label: "Trained as people unless you reject them. Lowest score first.",
  ignored: "Ignored in training unless you decide. Highest score first.",
  background: "Seen in thermal but not in RGB, like reflections. Trained as background unless you accept them.",
};
const STATE_NAMES = {
  undecided: "Not reviewed", accepted: "Accepted", rejected: "Rejected", mixed: "Mixed", unsaved: "Not saved",
};

function createCrop({ frame, region, box, other_labels: otherLabels }) {
  const rectangle = convertToRectangle(region);
  const source = `/crop.png?${new URLSearchParams({ frame, ...rectangle })}`;
  const outlines = otherLabels.map((xyxy) => createBoxElement(xyxy, { class: "context" }));
  outlines.push(createBoxElement(box.xyxy, { class: box.state }));
  return createElement(
    "button",
    { class: "crop", title: frame, tabindex: -1, "data-action": "openFrame", "data-frame": frame, "data-box": box.id },
    createElement("img", { loading: "lazy", alt: "", src: source }),
    createSvgElement("svg", { viewBox: Object.values(rectangle).join(" ") }, ...outlines),
  );
}

function describeGroup(group, scope) {
  const size = formatCount(group.box_count, "box", "boxes");
  return [
    scope === "cluster" ? `${size} in ${formatCount(group.track_count, "track")}` : size,
    `${formatCount(group.label_count, "label")}, score ${group.score.toFixed(2)}`,
    group.exception_count && `${group.exception_count} decided separately`,
    group.duplicate_count && `${group.duplicate_count} inside other labels`,
  ].filter(Boolean).join(";\n");
}

export class GroupView {
  groups = [];
  #cluster = null;
  #rows = [];
  #renderedCrops = [];

  /** The scope of the rows that are on the screen, which may lag behind the route. */
  get scope() {
    return this.#cluster === undefined ? "cluster" : "track";
  }

  get currentIndex() {
    return Math.max(0, this.groups.findIndex(({ id }) => String(id) === getRoute().group));
  }

  get currentGroup() {
    return this.groups[this.currentIndex];
  }

  setGroups(groups, cluster) {
    const isSameList = cluster === this.#cluster;
    this.groups = groups;
    this.#cluster = cluster;
    if (!isSameList) this.#createRows();
  }

  selectGroup(index) {
    const group = this.groups[Math.max(0, Math.min(index, this.groups.length - 1))];
    if (group) updateRoute({ group: group.id });
  }

  /** False if the user has scrolled the middle of the current row out of view. */
  get isCurrentVisible() {
    const row = this.#rows[this.currentIndex].getBoundingClientRect();
    const viewport = document.querySelector("main").getBoundingClientRect();
    const middle = (row.top + row.bottom) / 2;
    return viewport.top <= middle && middle <= viewport.bottom;
  }

  scrollToCurrent() {
    this.#rows[this.currentIndex]?.scrollIntoView({ block: "nearest" });
  }

  render(unsavedChanges) {
    const currentIndex = this.currentIndex;
    this.groups.forEach((group, index) => {
      const row = this.#rows[index];
      const isUnsaved = unsavedChanges.some(({ body }) => body.scope === this.scope && body.id === group.id);
      row.dataset.state = isUnsaved ? "unsaved" : group.state;
      row.ariaCurrent = String(index === currentIndex);
      row.querySelector("b").textContent = STATE_NAMES[row.dataset.state];
      row.querySelector("p").textContent = describeGroup(group, this.scope);
      const crops = JSON.stringify(group.crops);
      if (crops !== this.#renderedCrops[index]) row.querySelector(".strip").replaceChildren(...group.crops.map(createCrop));
      this.#renderedCrops[index] = crops;
    });
  }

  #createRows() {
    const isClusterList = this.scope === "cluster";
    const elements = [];
    this.#renderedCrops = [];
    this.#rows = this.groups.map((group, index) => {
      const row = getElement("group-template").content.firstElementChild.cloneNode(true);
      row.dataset.group = group.id;
      row.querySelector("[data-action=openTracks]").hidden = !isClusterList;
      if (group.role !== this.groups[index - 1]?.role) {
        elements.push(createElement("h3", {}, HEADINGS[group.role]));
      }
      elements.push(row);
      return row;
    });
    if (!elements.length) elements.push(createElement("h3", {}, "No boxes. Open Frames to draw some."));
    getElement("groups").replaceChildren(...elements);
    getElement("group-title").textContent = isClusterList ? "Clusters" : `Tracks of cluster ${this.#cluster}`;
    getElement("introduction").hidden = !isClusterList;
    getElement("close-tracks").hidden = isClusterList;
  }
}
