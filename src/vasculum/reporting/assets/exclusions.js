// The static page's backend: the reader's exclusion marks, kept in browser storage.
//
// A mark is { contentId, image, otherCopies }. It follows a photograph that is renamed, and does not
// pass to another photograph at the same path. `otherCopies` names the identical files that existed
// when it was set, so that excluding a duplicate never excludes its original. A row without a
// checksum, such as an unreadable file's or an evaluation's, is marked by its name.

const { getElement, createElement, showError } = vasculum.dom;
const { parsePreviewCell } = vasculum.cells;
const { loadColumn, loadRow } = vasculum.table;

const STORAGE_KEY = `vasculum-exclusions-v2-${vasculum.settings.id}`;
const V1_STORAGE_KEY = `vasculum-exclusions-${vasculum.settings.id}`; // a list of image names

const previewsByImage = new Map();
let images;
let imagesByContentId;
let unstoredMarks = null; // set once the browser has refused to store them

// Returns null if nothing is stored under `key`, or if storage is blocked.
function readStoredMarks(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

const readMarks = () => unstoredMarks ?? readStoredMarks(STORAGE_KEY) ?? [];

function writeMarks(marks) {
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(marks));
    unstoredMarks = null;
  } catch {
    unstoredMarks = marks;
    showError("This browser blocks storage, so exclusions are lost when the page closes. Download them first.");
  }
}

const getContentId = (image) => previewsByImage.get(image)?.contentId;
const listCopies = (contentId) => (contentId && imagesByContentId.get(contentId)) || [];

function createMark(image) {
  const contentId = getContentId(image) ?? null;
  return { contentId, image, otherCopies: listCopies(contentId).filter((copy) => copy !== image) };
}

function listMarkedImages({ contentId, image, otherCopies }) {
  if (getContentId(image) === contentId) return [image];
  return listCopies(contentId).filter((copy) => !otherCopies.includes(copy));
}

function migrateV1Marks() {
  const isSamePhotograph = (image) => !getContentId(image) || previewsByImage.get(image).wasInV1Report;
  const markedImages = (readStoredMarks(V1_STORAGE_KEY) ?? []).filter(isSamePhotograph);
  if (markedImages.length) writeMarks(markedImages.map(createMark));
}

// Storage is read each time, since another tab may have changed it.
const getExcludedImages = () => new Set(readMarks().flatMap(listMarkedImages));

function setExcluded(image, isExcluded) {
  const marks = readMarks().flatMap((mark) => {
    const markedImages = listMarkedImages(mark);
    return markedImages.includes(image) ? markedImages.filter((other) => other !== image).map(createMark) : [mark];
  });
  writeMarks(isExcluded ? [...marks, createMark(image)] : marks);
}

// As in the result tables, an apostrophe keeps a spreadsheet from taking a name for a formula.
function escapeFormula(text) {
  const isNumber = /^[+-](\d*[.,]?\d+([eE][+-]?\d+)?)?$/.test(text);
  return /^\s*[=+@-]/.test(text) && !isNumber ? `'${text}` : text;
}

function downloadCsv() {
  const lines = [...getExcludedImages()].sort().map((image) => `"${escapeFormula(image).replaceAll('"', '""')}",1\r\n`);
  const byteOrderMark = /\P{ASCII}/u.test(lines.join("")) ? "\ufeff" : "";
  const href = URL.createObjectURL(new Blob([byteOrderMark, "image,exclude\r\n", ...lines], { type: "text/csv" }));
  createElement("a", { href, download: "exclusions.csv" }).click();
}

async function initialize(onChange) {
  images = await loadColumn("image");
  for (const [index, cell] of (await loadColumn("_picture")).entries()) previewsByImage.set(images[index], parsePreviewCell(cell));
  imagesByContentId = Map.groupBy(previewsByImage.keys(), getContentId);
  if (readStoredMarks(STORAGE_KEY) === null) migrateV1Marks();
  getElement("download").onclick = downloadCsv;
  getElement("exclude").onchange = ({ target }) => {
    setExcluded(target.value, target.checked);
    onChange();
  };
}

async function loadVerdicts() {
  const excludedImages = getExcludedImages();
  getElement("download").disabled = !excludedImages.size;
  const stored = vasculum.table.hasColumn("review") ? await loadColumn("review") : [];
  return images.map((image, index) => (excludedImages.has(image) ? "excluded" : stored[index] || "unchecked"));
}

// A grader's exclusion in the result directory cannot be withdrawn from a static page.
function showRow(row) {
  const [image, isStored] = [row.get("image"), row.get("review") === "excluded"];
  Object.assign(getElement("exclude"), { value: image, checked: isStored || getExcludedImages().has(image), disabled: isStored });
}

vasculum.backend = {
  verdictNames: ["excluded"], keyActions: { x: () => getElement("exclude").click() }, initialize, loadVerdicts, loadRow, showRow,
};
