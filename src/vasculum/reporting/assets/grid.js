// The grid of thumbnails, which grows as the reader scrolls.

const { settings } = vasculum;
const { getElement, createElement, getFileUrl } = vasculum.dom;
const { formatQuantity, parsePreviewCell } = vasculum.cells;
const { getColumn, hasColumn, loadColumn } = vasculum.table;

const CARDS_PER_BATCH = 60;

const grid = getElement("grid");
const endObserver = new IntersectionObserver(([entry]) => entry.isIntersecting && appendCards(), { rootMargin: "600px" });
let selection = null;

function createThumbnail(fileName, previewCell) {
  if (!previewCell) return createElement("div", { className: "placeholder", textContent: "no preview" });
  return createElement("img", { loading: "lazy", src: getFileUrl(`report/thumbnails/${fileName}.jpg`), alt: "" });
}

function listCaptions({ statuses, messages, outliers }, index, defaultText) {
  const captions = [];
  if (statuses[index] !== "ok") captions.push({ className: statuses[index], text: `${statuses[index]}: ${messages[index]}` });
  const labels = outliers.columnNames[index]?.map((name) => getColumn(name).label);
  if (labels) captions.push({ className: "outlier", text: `outlier in ${labels.join("; ")}` });
  return captions.length ? captions : [{ text: defaultText }];
}

async function appendCards(count = CARDS_PER_BATCH, isReplacing = false) {
  const current = selection;
  const { rows, rowIndices, sortColumn } = current;
  const columnNames = ["_name", "_picture", settings.kind === "scores" ? "name" : "status", sortColumn?.name ?? "status"];
  const [fileNames, previewCells, subtitles, sortCells] = await Promise.all(columnNames.map(loadColumn));
  if (selection !== current) return; // superseded while the columns loaded
  if (isReplacing) grid.replaceChildren();
  const start = grid.childElementCount;
  grid.append(...rowIndices.slice(start, start + count).map((index) => {
    const captions = listCaptions(rows, index, subtitles[index]);
    if (parsePreviewCell(previewCells[index]).isWithheld) captions.push({ text: "masks only: may contain text" });
    if (sortColumn && sortColumn.name !== "image") captions.push({ text: `${sortColumn.label}: ${formatQuantity(sortCells[index], sortColumn.unit)}` });
    return createElement(
      "button",
      { className: `card ${rows.verdicts[index]}`, onclick: () => vasculum.address.updateAddress({ image: rows.keys[index] }) },
      createThumbnail(fileNames[index], previewCells[index]),
      createElement("b", { textContent: rows.images[index] }),
      ...captions.map(({ className = "", text }) => createElement("small", { className, textContent: text, title: text })),
    );
  }));
  // Observing again reports whether the end is still in view, as it is in a large window.
  endObserver.disconnect();
  if (grid.childElementCount < rowIndices.length) endObserver.observe(getElement("grid-end"));
}

// With `isRefresh`, as many cards are drawn as before, which keeps the scroll position.
async function showRows(rows, { rowIndices, conditions }, sortColumnName, isRefresh) {
  endObserver.disconnect();
  selection = { rows, rowIndices, sortColumn: hasColumn(sortColumnName) ? getColumn(sortColumnName) : null };
  getElement("row-count").textContent = `${rowIndices.length.toLocaleString()} of ${rows.images.length.toLocaleString()} images`;
  const notice = getElement("empty-notice");
  notice.hidden = rowIndices.length > 0;
  notice.firstChild.textContent = conditions.length ? `No image has ${new Intl.ListFormat("en").format(conditions)}.` : "There are no images.";
  await appendCards(Math.max(CARDS_PER_BATCH, isRefresh ? grid.childElementCount : 0), true);
}

vasculum.grid = { showRows };
