// Requests to the server, and the queue of changes that it has not confirmed.

const TIMEOUT_MS = 60_000;
const STALE_STATUS = 409;
let revision = "";

export class RequestError extends Error {
  /** `status` is the HTTP status, or 0 if there was no response. */
  constructor(message, status) {
    super(message);
    this.isStale = status === STALE_STATUS;
    this.isRetryable = status === 0 || status >= 500;
  }
}

/** GET `path`, or POST `body` to it. The server refuses a revision that is out of date. */
export async function sendRequest(path, body) {
  const options = {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", "X-Revision": revision },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  };
  let response, content;
  try {
    response = await fetch(path, options);
    content = await response.json();
  } catch {
    throw new RequestError(`the server does not respond. Run review again with --port ${location.port}`, 0);
  }
  if (!response.ok) throw new RequestError(content.error, response.status);
  revision ||= content.revision;
  return content;
}

export const UNDO_PATH = "/api/undo";

/** Sends changes in order. After a failure that a retry can fix, they wait for `flush`. */
export class ChangeQueue {
  changes = [];
  error = null;
  #isSending = false;
  #onSaved;
  #onFailed;

  constructor({ onSaved, onFailed }) {
    this.#onSaved = onSaved;
    this.#onFailed = onFailed;
  }

  /** `change` is `{ path, body }`. */
  push(change) {
    this.changes.push(change);
    return this.flush();
  }

  async flush() {
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.changes.length) {
      const change = this.changes[0];
      let result;
      try {
        result = await sendRequest(change.path, change.body);
      } catch (error) {
        this.#handleFailure(error);
        break;
      }
      this.error = null;
      // The change stays visible until the view has the saved state.
      await this.#onSaved(change, result, () => this.#remove(change));
    }
    this.#isSending = false;
  }

  /** Drop the last `count` changes. */
  discard(count = this.changes.length) {
    this.changes.splice(this.changes.length - count);
    if (!this.changes.length) this.error = null;
  }

  #remove(change) {
    this.changes = this.changes.filter((other) => other !== change);
  }

  #handleFailure(error) {
    // An undo is never repeated: the server may have run it and lost only the response.
    const isUndoQueued = this.changes.some(({ path }) => path === UNDO_PATH);
    if (!error.isRetryable || isUndoQueued) this.changes = [];
    this.error = error;
    this.#onFailed(error);
  }
}
