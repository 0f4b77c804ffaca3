// The overview's controls. Each one writes to the address, and shows what the address holds.

const { settings, backend, query } = vasculum;
const { getElement, createElement } = vasculum.dom;
const { updateAddress } = vasculum.address;
const { visibleColumns, mainColumnNames, getColumn, hasColumn, loadColumn, loadNumericColumn } = vasculum.table;

const MAX_SUGGESTION_COUNT = 200;
const FIELD_IDS = { search: "search", min: "filter-min", max: "filter-max", is: "filter-text" };
const SELECT_IDS = { group: "group-column", outlier: "outlier-column", reason: "reason-code", filter: "filter-column", sort: "sort-column" };
const NO_COLUMN = "-"; // unlike an empty value, it overrides an evaluation's default
const NO_FILTER_VALUES = { min: "", max: "", is: "" };

function fillColumnSelect(id, defaultLabel, columns) {
  const createOption = ({ name, label, unit }) => new Option(unit ? `${label} (${unit})` : label, name);
  const sections = Map.groupBy(columns, ({ section }) => section);
  const groups = settings.sections.filter((label) => sections.has(label))
    .map((label) => createElement("optgroup", { label }, ...sections.get(label).map(createOption)));
  getElement(id).append(new Option(defaultLabel, settings.kind === "scores" ? NO_COLUMN : ""), ...groups);
}

// Offers each value that `listValues` gives for any of `rowIndices`, with its count.
function fillCountSelect(id, selectedValue, rowIndices, listValues, getLabel) {
  const counts = new Map(selectedValue ? [[selectedValue, 0]] : []);
  for (const index of rowIndices) for (const value of listValues(index)) counts.set(value, (counts.get(value) ?? 0) + 1);
  const options = [...counts].sort((a, b) => b[1] - a[1]).map(([value, count]) => new Option(`${getLabel(value)} (${count.toLocaleString()})`, value));
  getElement(id).replaceChildren(new Option("no filter", ""), ...options);
  getElement(id).parentElement.hidden = !options.length;
}

function showStatusCounts(rows, filteredIndices, selectedStatus = "all") {
  const statuses = ["all"];
  if (settings.kind === "results") statuses.push("ok", "flagged", "failed");
  if (mainColumnNames.length) statuses.push("outlier");
  const buttons = [...statuses, ...backend.verdictNames].map((status, position) => {
    const count = filteredIndices.filter(query.createStatusPredicate(rows, status)).length;
    // An existing button is kept, so that it keeps the keyboard's focus.
    return Object.assign(getElement("statuses").children[position] ?? createElement("button"), {
      className: count ? status : "",
      textContent: `${count.toLocaleString()} ${status}`,
      ariaPressed: status === selectedStatus,
      onclick: () => updateAddress({ status: status === "all" ? "" : status }),
    });
  });
  if (!getElement("statuses").childElementCount) getElement("statuses").append(...buttons);
}

// Shows the inputs that suit the filtered column: a range for numbers, and otherwise a text.
async function showFilterInputs(columnName) {
  const isNumeric = hasColumn(columnName) && Boolean(await loadNumericColumn(columnName));
  const isText = hasColumn(columnName) && !isNumeric;
  for (const id of ["filter-min", "filter-max"]) getElement(id).hidden = !isNumeric;
  getElement("filter-text").hidden = !isText;
  const values = isText ? [...new Set(await loadColumn(columnName))].filter(Boolean).slice(0, MAX_SUGGESTION_COUNT) : [];
  getElement("filter-suggestions").replaceChildren(...values.map((value) => createElement("option", { value })));
}

async function showView(rows, view, filteredIndices) {
  showStatusCounts(rows, filteredIndices, view.status);
  fillCountSelect("outlier-column", view.outlier, filteredIndices, (index) => rows.outliers.columnNames[index] ?? [], (name) => getColumn(name)?.label ?? name);
  fillCountSelect("reason-code", view.reason, filteredIndices, (index) => query.splitReasonCodes(rows.reasonCodes[index]), String);
  for (const [key, id] of Object.entries({ ...FIELD_IDS, ...SELECT_IDS })) {
    const element = getElement(id);
    const value = view[key] ?? element.options?.[0].value ?? "";
    if (element.value !== value) element.value = value; // an assignment would move the caret
  }
  getElement("reverse").ariaPressed = Boolean(view.reverse);
  getElement("all-histograms").checked = Boolean(view.histograms);
  await showFilterInputs(view.filter);
}

function initialize() {
  fillColumnSelect("group-column", "nothing", visibleColumns.filter(({ name, numeric }) => !numeric && !["image", "message"].includes(name)));
  fillColumnSelect("filter-column", "nothing", visibleColumns);
  fillColumnSelect("sort-column", "problems first", visibleColumns);
  for (const [key, id] of Object.entries(SELECT_IDS)) {
    getElement(id).oninput = ({ target }) => updateAddress({ [key]: target.value, ...(key === "filter" && NO_FILTER_VALUES) });
  }
  // Typing adds one entry to the browser's history, not one for each character.
  for (const [key, id] of Object.entries(FIELD_IDS)) {
    getElement(id).oninput = ({ target }) => updateAddress({ [key]: target.value }, key in vasculum.address.readAddress());
  }
  getElement("reverse").onclick = () => updateAddress({ reverse: vasculum.address.readAddress().reverse ? "" : "1" });
  getElement("all-histograms").oninput = ({ target }) => updateAddress({ histograms: target.checked ? "all" : "" });
  getElement("clear-filters").onclick = () => updateAddress({ status: "", search: "", outlier: "", reason: "", filter: "", ...NO_FILTER_VALUES });
}

vasculum.controls = { initialize, showView };
