// One frame with its boxes: select, draw, move and resize. Coordinates are image pixels.

import { createBoxElement, createSvgElement, getElement } from "./dom.js";

// A shorter pointer movement is a click. Both limits apply, because images are scaled to fit.
const MIN_DRAG_SCREEN_PX = 6;
const MIN_DRAG_IMAGE_PX = 3;
const HANDLE_SCREEN_PX = 9;
const TEXT_SCREEN_PX = 15;
const HANDLES = ["nw", "n", "ne", "e", "se", "s", "sw", "w"];
const EDGES = ["w", "n", "e", "s"]; // in xyxy order

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const getArea = ([left, top, right, bottom]) => (right - left) * (bottom - top);
const sortCorners = ([x0, y0, x1, y1]) => [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];

/** Handles lie outside the box, so that a small box can still be seen and moved. */
function createHandle(handle, xyxy, size) {
  const [x, y] = [0, 1].map((axis) => {
    if (handle.includes(EDGES[axis])) return xyxy[axis] - size;
    return handle.includes(EDGES[axis + 2]) ? xyxy[axis + 2] : (xyxy[axis] + xyxy[axis + 2] - size) / 2;
  });
  return createBoxElement([x, y, x + size, y + size], { "data-handle": handle });
}

export class BoxEditor {
  frame = null;
  boxes = [];
  #selectedId;
  #drag = null;
  #svg = getElement("frame");
  #onSelect;
  #onChange;

  /** `onSelect(id)` gets undefined for no box. `onChange(id, xyxy)` gets a new ID for a drawn box. */
  constructor({ onSelect, onChange }) {
    this.#onSelect = onSelect;
    this.#onChange = onChange;
    this.#svg.addEventListener("pointerdown", (event) => this.#startDrag(event));
    this.#svg.addEventListener("pointermove", (event) => this.#continueDrag(event));
    this.#svg.addEventListener("pointerup", (event) => this.#finishDrag(event));
    this.#svg.addEventListener("pointercancel", () => this.cancelDrag());
    new ResizeObserver(() => this.#drawBoxes()).observe(this.#svg);
  }

  get selectedBox() {
    return this.boxes.find(({ id }) => id === this.#selectedId);
  }

  get isDragging() {
    return this.#drag !== null;
  }

  setFrame(frame) {
    if (frame.name !== this.frame?.name) {
      this.#drag = null;
      const [width, height] = frame.size;
      const href = `/frame.png?${new URLSearchParams({ frame: frame.name })}`;
      this.#svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
      // A new element, so that the previous image is never shown under these boxes.
      this.#svg.firstElementChild.replaceWith(createSvgElement("image", { href, width, height }));
    }
    this.frame = frame;
  }

  /** Draw the saved boxes with the `pendingChanges` applied, marked if they are `isUnsaved`. */
  render(selectedId, pendingChanges, isUnsaved) {
    const boxes = new Map(this.frame.boxes.map((box) => [box.id, box]));
    for (const { body } of pendingChanges.filter((change) => change.body.frame === this.frame.name)) {
      const box = { id: body.id, track: null, ...boxes.get(body.id) };
      const xyxy = body.xyxy ?? box.xyxy;
      if (xyxy) boxes.set(body.id, { ...box, xyxy, state: "unsaved", caption: isUnsaved ? "NOT SAVED" : "saving" });
    }
    this.boxes = [...boxes.values()];
    this.#selectedId = selectedId;
    this.#drawBoxes();
  }

  cancelDrag() {
    this.#drag = null;
    this.#drawBoxes();
  }

  /** Image pixels per screen pixel. */
  get #scale() {
    return 1 / (this.#svg.getScreenCTM()?.a || 1);
  }

  get #minDragDistance() {
    return Math.max(MIN_DRAG_IMAGE_PX, MIN_DRAG_SCREEN_PX * this.#scale);
  }

  #drawBoxes() {
    const drag = this.#drag?.xyxy && this.#drag;
    const scale = this.#scale;
    const elements = [];
    const selected = this.selectedBox;
    // The selected box is last, so that it is on top.
    for (const box of [...this.boxes.filter((other) => other !== selected), ...(selected ? [selected] : [])]) {
      const xyxy = drag?.box?.id === box.id ? drag.xyxy : box.xyxy;
      elements.push(createBoxElement(xyxy, { class: `${box.state} ${box === selected ? "selected" : ""}`, "data-box": box.id }));
      if (box.caption) {
        const size = TEXT_SCREEN_PX * scale;
        const position = { x: xyxy[0], y: Math.max(xyxy[1] - size, size), "font-size": size };
        elements.push(createSvgElement("text", { class: box.state, ...position }, box.caption));
      }
      if (box === selected) elements.push(...HANDLES.map((handle) => createHandle(handle, xyxy, HANDLE_SCREEN_PX * scale)));
    }
    if (drag && !drag.box) elements.push(createBoxElement(drag.xyxy, { class: "unsaved" }));
    this.#svg.lastElementChild.replaceChildren(...elements);
  }

  #getPoint(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.#svg.getScreenCTM().inverse());
    return [x, y];
  }

  #startDrag(event) {
    if (event.button !== 0 || !event.isPrimary || !this.frame) return;
    const { handle } = event.target.dataset;
    const isOnSelection = handle || event.target.classList.contains("selected");
    this.#drag = { start: this.#getPoint(event), handle, box: isOnSelection ? this.selectedBox : null, xyxy: null };
    this.#svg.setPointerCapture(event.pointerId);
  }

  #continueDrag(event) {
    const drag = this.#drag;
    if (!drag || !event.isPrimary) return;
    const offset = this.#getPoint(event).map((value, axis) => value - drag.start[axis]);
    if (!drag.xyxy && Math.max(...offset.map(Math.abs)) < this.#minDragDistance) return;
    drag.xyxy = this.#computeDraggedBox(drag, offset);
    this.#drawBoxes();
  }

  #computeDraggedBox({ start, box, handle }, offset) {
    const { size } = this.frame;
    const xyxy = box?.xyxy ?? [...start, ...start];
    if (box && !handle) {
      // The box keeps its size at the border of the image.
      offset = offset.map((value, axis) => clamp(value, -xyxy[axis], size[axis] - xyxy[axis + 2]));
    }
    const movedEdges = box ? handle ?? "wnes" : "se";
    return sortCorners(xyxy.map((value, index) =>
      clamp(value + (movedEdges.includes(EDGES[index]) ? offset[index % 2] : 0), 0, size[index % 2])));
  }

  #finishDrag(event) {
    const drag = this.#drag;
    if (!drag || !event.isPrimary) return;
    this.cancelDrag();
    if (!drag.xyxy) return drag.handle || this.#selectAt(drag.start);
    const [left, top, right, bottom] = drag.xyxy;
    const isMove = drag.box && !drag.handle;
    if (isMove || Math.min(right - left, bottom - top) >= this.#minDragDistance) {
      this.#onChange(drag.box?.id ?? `user-${crypto.randomUUID()}`, drag.xyxy);
    }
  }

  /** Select the smallest box at the point, or the next larger one if that is selected. */
  #selectAt([x, y]) {
    const candidates = this.boxes
      .filter(({ xyxy: [left, top, right, bottom] }) => left <= x && x <= right && top <= y && y <= bottom)
      .sort((a, b) => getArea(a.xyxy) - getArea(b.xyxy));
    this.#onSelect(candidates[(candidates.indexOf(this.selectedBox) + 1) % candidates.length]?.id);
  }
}
