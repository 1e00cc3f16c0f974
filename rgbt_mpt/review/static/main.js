// Connects the route, the views, the keyboard and the server.

import { ChangeQueue, UNDO_PATH, sendRequest } from "./api.js";
import { BoxEditor } from "./box_editor.js";
import { formatCount, getElement } from "./dom.js";
import { FrameList } from "./frame_list.js";
import { GroupView } from "./group_view.js";
import { getRoute, updateRoute } from "./route.js";

const KEY_ACTIONS = {
  a: "accept", r: "reject", delete: "deleteBox", backspace: "deleteBox", t: "rejectTrack", b: "selectNextBox",
  u: "undo", c: "showClusters", f: "showFrames", enter: "openTracks", escape: "close",
  arrowup: "previous", arrowleft: "previous", arrowdown: "next", arrowright: "next",
};
// Every other action ignores key repeat and the second click of a double-click.
const REPEATABLE_ACTIONS = ["previous", "next", "selectNextBox"];

const groupView = new GroupView();
const frameList = new FrameList();
const editor = new BoxEditor({
  onSelect: selectBox,
  onChange: (id, xyxy) => saveChange("/api/decide-box", { frame: editor.frame.name, id, xyxy, is_person: true }),
});
const queue = new ChangeQueue({ onSaved: handleSavedChange, onFailed: handleError });
let isFrameViewOpen = false;
let isNavigating = false;
let displayedFragment = "";
let loadCount = 0;
let loadError = null;

function setStatus(text) {
  Object.assign(getElement("status"), { textContent: text, title: text });
}

function findButtons(...actionNames) {
  return document.querySelectorAll(actionNames.map((name) => `[data-action=${name}]`).join());
}

function render() {
  const error = queue.error ?? loadError;
  const unsavedChanges = queue.error ? queue.changes : [];
  const subject = unsavedChanges.length ? `${formatCount(unsavedChanges.length, "change")} NOT SAVED` : "NOT SAVED";
  getElement("error").hidden = !error;
  getElement("error-text").textContent = error ? `${queue.error ? subject : "Cannot load"}: ${error.message}` : "";
  findButtons("discard")[0].hidden = !unsavedChanges.length;
  findButtons("retry")[0].textContent = queue.error && !unsavedChanges.length ? "Dismiss" : "Retry";
  findButtons("showFrames")[0].ariaCurrent = String(isFrameViewOpen);
  findButtons("showClusters")[0].ariaCurrent = String(!isFrameViewOpen);
  if (!isFrameViewOpen) return groupView.render(unsavedChanges);
  editor.render(getRoute().box, queue.changes, Boolean(queue.error));
  const box = editor.selectedBox;
  const isEnabled = { accept: box, reject: box, rejectTrack: Number.isInteger(box?.track), selectNextBox: editor.boxes.length };
  for (const [name, value] of Object.entries(isEnabled)) {
    document.querySelector(`#editor [data-action=${name}]`).disabled = !value;
  }
}

function handleError(error) {
  if (error.isStale) getElement("reload-dialog").showModal();
  setStatus("");
  render();
}

/** Fetch and show what the route names. Of concurrent loads, only the last one has an effect. */
async function loadView() {
  const route = getRoute();
  const loadIndex = ++loadCount;
  const isFrameRoute = "frame" in route;
  const query = new URLSearchParams(isFrameRoute ? { name: route.frame } : { cluster: route.cluster ?? "" });
  let content;
  try {
    content = await sendRequest(`/api/${isFrameRoute ? "frames" : "groups"}?${query}`);
  } catch (error) {
    if (loadIndex !== loadCount) return;
    if (isNavigating && displayedFragment) history.replaceState(null, "", displayedFragment);
    isNavigating = false;
    loadError = error;
    return handleError(error);
  }
  if (loadIndex !== loadCount) return;
  loadError = null;
  isFrameViewOpen = isFrameRoute;
  getElement("frame-view").hidden = !isFrameViewOpen;
  getElement("group-view").hidden = isFrameViewOpen;
  getElement("directory").textContent = content.directory;
  getElement("train-command").textContent = content.train_command;
  getElement("step-count").textContent = `Decisions saved: ${content.step_count}`;
  findButtons("undo")[0].title = content.undoable_step ?? "Nothing to undo";
  if (isFrameViewOpen) {
    updateRoute({ frame: content.frame.name });
    editor.setFrame(content.frame);
    frameList.setFrames(content.frames, content.frame.name, route.order);
  } else {
    groupView.setGroups(content.groups, route.cluster);
  }
  render();
  if (isNavigating && isFrameViewOpen) frameList.scrollToCurrent();
  else if (isNavigating && route.group) groupView.scrollToCurrent();
  else if (isNavigating) document.querySelector("main").scrollTop = 0;
  isNavigating = false;
  displayedFragment = location.hash || "#";
}

function navigate(changes = {}, isNewEntry = false) {
  updateRoute(changes, isNewEntry);
  isNavigating = true;
  return loadView();
}

function saveChange(path, body) {
  if (body.xyxy) updateRoute({ box: undefined }); // The next drag draws, and does not move this box.
  setStatus("Saving");
  queue.push({ path, body });
  render();
}

async function handleSavedChange(change, { description }, removeFromQueue) {
  await loadView();
  removeFromQueue();
  if (change.path === UNDO_PATH) setStatus(description ? `Undone: ${description}` : "Nothing to undo");
  else setStatus(description ? `Saved: ${description}` : "No change: these boxes were already decided");
  render();
}

function selectBox(id) {
  updateRoute({ box: id });
  render();
}

function moveSelection(offset) {
  if (isFrameViewOpen) {
    const frame = frameList.findNeighbor(getRoute().frame, offset);
    if (frame) navigate({ frame, box: undefined });
  } else if (!isNavigating) {
    groupView.selectGroup(groupView.currentIndex + offset);
    render();
    groupView.scrollToCurrent();
  }
}

/** The target is what the screen shows at the time of the input. A key then moves to the next row. */
function decide(isPerson, button) {
  if (isNavigating) return;
  if (isFrameViewOpen) {
    const box = editor.selectedBox;
    if (box) saveChange("/api/decide-box", { frame: editor.frame.name, id: box.id, is_person: isPerson });
  } else if (groupView.currentGroup && !button && !groupView.isCurrentVisible) {
    groupView.scrollToCurrent();
    setStatus("Nothing decided: the selected row was out of view. Press the key again to decide on it.");
  } else if (groupView.currentGroup) {
    saveChange("/api/decide-group", { scope: groupView.scope, id: groupView.currentGroup.id, is_person: isPerson });
    if (!button) moveSelection(1);
  }
}

const actions = {
  accept: (button) => decide(true, button),
  reject: (button) => decide(false, button),
  deleteBox: () => isFrameViewOpen && decide(false),
  rejectTrack() {
    const track = isFrameViewOpen && !isNavigating && editor.selectedBox?.track;
    if (Number.isInteger(track)) saveChange("/api/decide-group", { scope: "track", id: track, is_person: false });
  },
  selectNextBox() {
    const { boxes, selectedBox } = editor;
    if (isFrameViewOpen) selectBox(boxes[(boxes.indexOf(selectedBox) + 1) % boxes.length]?.id);
  },
  undo() {
    if (!queue.error || !queue.changes.length) return saveChange(UNDO_PATH, {});
    queue.discard(1);
    setStatus("Discarded the last unsaved change");
    render();
  },
  previous: () => moveSelection(-1),
  next: () => moveSelection(1),
  openTracks() {
    if (isFrameViewOpen || isNavigating || groupView.scope !== "cluster" || !groupView.currentGroup) return;
    updateRoute({ group: groupView.currentGroup.id });
    navigate({ cluster: groupView.currentGroup.id, group: undefined }, true);
  },
  openFrame: ({ dataset }) => navigate({ frame: dataset.frame, box: dataset.box }, !isFrameViewOpen),
  showFrames: () => isFrameViewOpen || navigate({ frame: editor.frame?.name ?? "" }, true),
  showClusters() {
    const { cluster, group } = getRoute();
    navigate({ frame: undefined, box: undefined, cluster: undefined, group: cluster ?? group }, true);
  },
  close() {
    if (editor.isDragging) editor.cancelDrag();
    else if (isFrameViewOpen) navigate({ frame: undefined, box: undefined }, true);
    else if (groupView.scope === "track") actions.showClusters();
  },
  retry() {
    if (queue.changes.length) return queue.flush();
    actions.discard();
  },
  discard() {
    queue.discard();
    render();
    loadView();
  },
  reload() {
    updateRoute({ cluster: undefined, group: undefined, box: undefined });
    location.reload();
  },
};

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-action]");
  const name = button?.dataset.action;
  if (event.detail > 1 && !REPEATABLE_ACTIONS.includes(name)) return;
  const row = event.target.closest("[data-group]");
  if (row && !isNavigating) {
    updateRoute({ group: row.dataset.group });
    render();
  }
  if (event.detail) button?.blur(); // Otherwise Enter or Space would repeat a mouse click.
  actions[name]?.(button);
});

document.addEventListener("keydown", (event) => {
  const name = KEY_ACTIONS[event.key.toLowerCase()];
  if (!name || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  const isButtonPress = event.key === "Enter" && event.target.matches("button");
  if (isButtonPress && !event.repeat) return;
  event.preventDefault();
  const isIgnoredRepeat = event.repeat && !REPEATABLE_ACTIONS.includes(name);
  if (!isIgnoredRepeat && !getElement("reload-dialog").open) actions[name]();
});

getElement("frame-order").addEventListener("change", ({ target }) => {
  target.blur();
  navigate({ order: target.value || undefined });
});
addEventListener("popstate", () => navigate());
addEventListener("beforeunload", (event) => queue.changes.length && event.preventDefault());
navigate();
