// Talks to the server of `vasculum review`, one request at a time and in order.

const { table, viewer } = vasculum;
const { getElement, showError } = vasculum.dom;

const OFFLINE_ERROR = "The server does not answer, so nothing can be saved. Start vasculum review again, and open the address that it prints.";

const revisions = new Map(); // by image: the version that this tab last received
const queue = { tail: Promise.resolve(), changeCount: 0, failureCount: 0 };
let onChange = null;

// Resolves to the response's JSON, which has an `error` if the request failed.
async function sendRequest(route, body) {
  try {
    const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    return await (await fetch(`api/${route}`, options)).json();
  } catch {
    return { error: OFFLINE_ERROR };
  }
}

function enqueueTask(task) {
  const result = queue.tail.then(task);
  queue.tail = result.catch(reportError);
  return result;
}

function receiveRow(index, cells) {
  revisions.set(cells.image, cells._details.revision);
  table.updateRow(index, cells);
  return new Map(Object.entries(cells));
}

// Resolves to null if the server refuses.
function loadRow(index) {
  return enqueueTask(async () => {
    const image = (await table.loadColumn("image"))[index];
    const { row, error } = await sendRequest(`row?${new URLSearchParams({ image })}`);
    if (error) showError(error);
    return row ? receiveRow(index, row) : null;
  });
}

function showSaveState(text) {
  getElement("save-state").textContent = queue.changeCount ? "Saving…" : text;
}

// Applies `change` to the image on the screen, and resolves to whether it was stored.
function sendChange(change) {
  const [image, { failureCount }] = [viewer.state.row.get("image"), queue];
  queue.changeCount += 1;
  showSaveState("");
  return enqueueTask(async () => {
    // A change that waited behind a refused one was made on a picture that no longer holds.
    const isDropped = failureCount !== queue.failureCount;
    const { row, error } = isDropped ? {} : await sendRequest("change", { image, revision: revisions.get(image), change });
    if (error) queue.failureCount += 1;
    if (!isDropped) showError(error ?? "");
    if (row) {
      const newRow = receiveRow(viewer.state.rows.images.indexOf(image), row);
      if (viewer.state.row?.get("image") === image) viewer.drawRow(newRow);
      onChange();
    }
    queue.changeCount -= 1;
    showSaveState(isDropped || error ? "Not saved" : "Saved");
    return !(isDropped || error);
  });
}

function initialize(onDataChange) {
  onChange = onDataChange;
  window.onbeforeunload = (event) => {
    if (queue.changeCount) event.preventDefault();
  };
}

vasculum.server = { initialize, sendRequest, loadRow, sendChange };
