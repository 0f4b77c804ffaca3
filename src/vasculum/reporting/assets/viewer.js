// The dialog that shows the row which the address names.

const { getElement, createElement, showError } = vasculum.dom;
const { parsePreviewCell } = vasculum.cells;
const { updateAddress } = vasculum.address;
const { Viewport } = vasculum.viewport;

const ZOOM_STEP = 0.6; // in powers of two
const PAN_STEP = 80; // screen pixels

const dialog = getElement("viewer");
const [viewport, pairViewport] = ["viewport", "pair-viewport"].map((id) => new Viewport(getElement(id)));
const stacks = [viewport, pairViewport].map((each) => new vasculum.layers.LayerStack(each));
// `rowIndices` are the rows that the arrow keys step through, and `row` is the one on the screen.
const state = { rows: null, rowIndices: [], index: -1, row: null, requestCount: 0 };

function showSummary(row) {
  const { rows, rowIndices, index } = state;
  const [position, status, preview] = [rowIndices.indexOf(index), row.get("status"), parsePreviewCell(row.get("_picture"))];
  getElement("position").textContent = position < 0 ? "not in the list" : `${(position + 1).toLocaleString()} of ${rowIndices.length.toLocaleString()}`;
  getElement("image-name").textContent = row.get("image");
  Object.assign(getElement("status-badge"), { className: status, textContent: status });
  const messages = row.get("message")?.split("; ").filter(Boolean) ?? [];
  getElement("message").replaceChildren(...messages.map((textContent, line) => createElement("li", { textContent, className: line ? "" : status })));
  const outlierNames = rows.outliers.columnNames[index] ?? [];
  const labels = outlierNames.map((name) => vasculum.table.getColumn(name).label);
  getElement("outlier-notice").textContent = labels.length ? `Outlier in ${labels.join("; ")}` : "";
  getElement("withheld-notice").hidden = !preview.isWithheld;
  getElement("missing-notice").hidden = !preview.contentId || preview.hasImage || preview.isWithheld;
  vasculum.values.showValues(row, outlierNames);
}

// Also called with the new version of the row on the screen, after an edit.
function drawRow(row) {
  state.row = row;
  showSummary(row);
  stacks[0].showRow(row);
  const redrawLayers = () => {
    for (const stack of stacks) stack.drawLayers();
  };
  getElement("layer-controls").replaceChildren(...stacks[0].createCheckboxes(redrawLayers));
  vasculum.backend.showRow(row);
}

function drawPair(row, pair, pairRow) {
  vasculum.pairs.showPairs(row, pair);
  getElement("pair-viewport").hidden = !pairRow;
  if (!pairRow) return;
  getElement("viewport").dataset.caption = row.get("image");
  getElement("pair-viewport").dataset.caption = `${pair.image} (${pair.role})`;
  const view = viewport.getView();
  stacks[1].showRow(pairRow);
  viewport.setView(view);
}

async function showView(rows, rowIndices, { image, pair: pairImage }) {
  const [requestNumber, index] = [++state.requestCount, rows.keys.indexOf(image)];
  Object.assign(state, { rows, rowIndices, index });
  if (index < 0) {
    state.row = null;
    dialog.close();
    if (image) showError(`This page has no image ${image}.`);
    return;
  }
  const row = await vasculum.backend.loadRow(index);
  const pair = row && vasculum.pairs.listPairs(row).find((each) => each.image === pairImage && rows.keys.includes(pairImage));
  const pairRow = pair && (await vasculum.backend.loadRow(rows.keys.indexOf(pairImage)));
  if (!row || requestNumber !== state.requestCount) return; // superseded while the row loaded
  const isOpening = !dialog.open;
  if (isOpening) dialog.showModal();
  showError("");
  drawRow(row);
  if (isOpening) viewport.fitImage();
  drawPair(row, pair, pairRow);
}

const goToRow = (index) => index !== undefined && updateAddress({ image: state.rows.keys[index], pair: "" });
const stepBy = (offset) => goToRow(state.rowIndices[state.rowIndices.indexOf(state.index) + offset]);
const closeViewer = () => updateAddress({ image: "", pair: "" });
const panBy = (x, y) => viewport.map.panBy([x * PAN_STEP, y * PAN_STEP], { animate: false });

const KEY_ACTIONS = {
  arrowleft: () => stepBy(-1),
  arrowright: () => stepBy(1),
  "shift+arrowleft": () => panBy(-1, 0),
  "shift+arrowright": () => panBy(1, 0),
  "shift+arrowup": () => panBy(0, -1),
  "shift+arrowdown": () => panBy(0, 1),
  "+": () => viewport.zoomBy(ZOOM_STEP),
  "=": () => viewport.zoomBy(ZOOM_STEP),
  "-": () => viewport.zoomBy(-ZOOM_STEP),
  f: () => viewport.fitImage(),
  h: () => getElement("viewports").classList.toggle("layers-hidden"),
  escape: closeViewer,
};

function handleKey(event) {
  if (!dialog.open || !event.key || event.altKey || event.target.matches("select, input:not([type=checkbox], [type=range])")) return;
  const actions = { ...KEY_ACTIONS, ...vasculum.backend.keyActions };
  const [key, prefix] = [event.key.toLowerCase(), event.ctrlKey || event.metaKey ? "ctrl+" : ""];
  const action = (event.shiftKey && actions[`${prefix}shift+${key}`]) || actions[`${prefix}${key}`];
  if (!action) return;
  event.preventDefault();
  action();
}

function initialize() {
  viewport.linkTo(pairViewport);
  const buttonKeys = { previous: "arrowleft", next: "arrowright", close: "escape", "zoom-in": "+", "zoom-out": "-", "zoom-fit": "f" };
  for (const [id, key] of Object.entries(buttonKeys)) getElement(id).onclick = KEY_ACTIONS[key];
  dialog.oncancel = closeViewer;
  document.onkeydown = handleKey;
}

vasculum.viewer = { state, viewport, initialize, showView, drawRow, goToRow, closeViewer };
