// Lists one row's values under headings, with labels and units.

const { settings } = vasculum;
const { getElement, createElement } = vasculum.dom;
const { isMissing, formatQuantity } = vasculum.cells;
const { mainColumnNames, getColumn } = vasculum.table;

const SUMMARY_COLUMN_NAMES = ["image", "status", "message"]; // shown above the values

const openSections = new Set(settings.sections.slice(0, 2));

function createValueRow({ name, label, unit, meaning }, cell, isOutlier = false) {
  return createElement(
    "tr",
    { title: meaning ? `${name}: ${meaning}` : name, className: isOutlier ? "outlier" : "" },
    createElement("th", { textContent: label }),
    createElement("td", { textContent: formatQuantity(cell, unit) }),
  );
}

function createSection(title, tableRows) {
  const ontoggle = ({ target }) => (target.open ? openSections.add(title) : openSections.delete(title));
  const heading = createElement("summary", { textContent: title });
  return createElement("details", { open: openSections.has(title), ontoggle }, heading, createElement("table", {}, ...tableRows));
}

// A main measurement is listed even if it is missing, so that the list does not jump from image to image.
function showValues(row, outlierNames) {
  const isListed = ({ name, hidden }) => mainColumnNames.includes(name) || !(hidden || SUMMARY_COLUMN_NAMES.includes(name) || isMissing(row.get(name)));
  const columns = new Set([...settings.main.map(getColumn).filter(Boolean), ...settings.columns].filter(isListed));
  const sections = Map.groupBy(columns, ({ section }) => section);
  getElement("values").replaceChildren(...settings.sections.filter((title) => sections.has(title)).map((title) => (
    createSection(title, sections.get(title).map((column) => createValueRow(column, row.get(column.name), outlierNames.includes(column.name))))
  )));
}

vasculum.values = { createValueRow, showValues };
