// The list of all frames beside the editor.

import { createElement, formatCount, getElement } from "./dom.js";

function describeFrame(frame) {
  return [
    formatCount(frame.label_count, "label"),
    frame.missing_count && `${frame.missing_count} more in nearby frames`,
    frame.low_score_count && formatCount(frame.low_score_count, "low-score box", "low-score boxes"),
    !frame.has_rgb_labels && "no RGB",
    frame.is_edited && "edited",
  ].filter(Boolean).join(", ");
}

export class FrameList {
  #names = [];
  #currentName = null;

  /** `frames` are in the server's order, with probable misses first. */
  setFrames(frames, currentName, order = "") {
    if (order === "name") frames = frames.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    const list = getElement("frames");
    const names = frames.map(({ name }) => name);
    const isSameOrder = names.join("/") === this.#names.join("/");
    if (!isSameOrder) {
      list.replaceChildren(...names.map((name) => createElement("li", {}, createElement(
        "button", { tabindex: -1, "data-action": "openFrame", "data-frame": name }, name, createElement("small"),
      ))));
    }
    const buttons = list.querySelectorAll("button");
    frames.forEach((frame, index) => {
      buttons[index].ariaCurrent = String(frame.name === currentName);
      buttons[index].lastChild.textContent = describeFrame(frame);
    });
    this.#names = names;
    this.#currentName = currentName;
    getElement("frame-order").value = order;
    getElement("frame-title").textContent = `${names.indexOf(currentName) + 1} of ${names.length}: ${currentName}`;
  }

  /** Return the name `offset` positions after `name`, or undefined past either end. */
  findNeighbor(name, offset) {
    return this.#names[this.#names.indexOf(name || this.#currentName) + offset];
  }

  scrollToCurrent() {
    getElement("frames").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }
}
