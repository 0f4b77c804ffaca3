// Starts the page, and redraws it when its address or its data changes.
//
// `vasculum.backend` supplies rows and verdicts. It is exclusions.js in a report, and review.js in a review.

const { settings, address, backend, controls, grid, query, statistics, viewer } = vasculum;
const { getElement } = vasculum.dom;
const { visibleColumns, mainColumnNames, hasColumn, loadColumn } = vasculum.table;

const SORT_SCORES = ["dice", "hit_rate", "accuracy"]; // of a mask, a keypoint and a scalar; lowest is worst
const DEFAULT_VIEW = settings.kind === "scores" ? { sort: SORT_SCORES.find(hasColumn), group: "name" } : {};

// `keys` identify rows in the address. An evaluation has a row for each image and model.
const rows = { keys: [], images: [], statuses: [], messages: [], verdicts: [], reasonCodes: [], outliers: null };
const drawn = { overviewKey: null, histogramKey: null, groupName: null, groups: [], rowIndices: [], isStale: true };
let renderCount = 0;

async function loadRows(groupName) {
  [rows.images, rows.statuses, rows.messages] = await Promise.all(["image", "status", "message"].map(loadColumn));
  rows.keys = settings.kind === "scores" ? await loadColumn("_name") : rows.images;
  rows.reasonCodes = hasColumn("reason_codes") ? await loadColumn("reason_codes") : [];
  rows.verdicts = await backend.loadVerdicts();
  const groups = await statistics.groupRows(groupName);
  rows.outliers = await statistics.findOutliers(groups, rows.images.length);
  Object.assign(drawn, { groupName, groups, histogramKey: null, isStale: false });
}

function drawHistograms({ histograms = "" }) {
  if (drawn.histogramKey === histograms) return;
  drawn.histogramKey = histograms;
  const extraNames = histograms ? visibleColumns.filter(({ numeric }) => numeric).map(({ name }) => name) : [];
  vasculum.histograms.showHistograms([...new Set([...mainColumnNames, ...extraNames])], drawn.groups, (sort) => address.updateAddress({ sort }));
}

async function renderPage() {
  const [renderNumber, view] = [++renderCount, { ...DEFAULT_VIEW, ...address.readAddress() }];
  const overviewKey = JSON.stringify({ ...view, image: undefined, pair: undefined });
  const isRefresh = overviewKey === drawn.overviewKey;
  // While the viewer is open, a verdict or an edit must not reorder the list that it steps through.
  if (!isRefresh || (drawn.isStale && !view.image)) {
    drawn.overviewKey = null;
    const groupName = hasColumn(view.group) ? view.group : "";
    if (drawn.isStale || groupName !== drawn.groupName) await loadRows(groupName);
    const selection = await query.selectRows(rows, view);
    if (renderNumber !== renderCount) return;
    Object.assign(drawn, { overviewKey, rowIndices: selection.rowIndices });
    drawHistograms(view);
    await Promise.all([controls.showView(rows, view, selection.filteredIndices), grid.showRows(rows, selection, view.sort, isRefresh)]);
  }
  if (renderNumber === renderCount) await viewer.showView(rows, drawn.rowIndices, view);
}

function handleDataChange() {
  drawn.isStale = true;
  if (!address.readAddress().image) renderPage();
}

// Read from the address, so that no file holds the name of the author's directory.
function getDirectoryName() {
  const name = location.pathname.split("/").at(-2);
  try {
    return decodeURIComponent(name);
  } catch {
    return name; // not UTF-8
  }
}

async function startPage() {
  const title = settings.title ?? getDirectoryName();
  document.title = `${title} – vasculum`;
  getElement("title").textContent = title;
  getElement("caption").textContent = settings.caption;
  getElement("histogram-section").hidden = !mainColumnNames.length;
  ["image", "status", "message", "_name", "_picture", ...mainColumnNames].forEach(loadColumn); // prefetch
  await backend.initialize(handleDataChange);
  address.watchAddress(renderPage);
  controls.initialize();
  viewer.initialize();
  await renderPage();
}

startPage();
