// Loads the table on demand, one column or one block of rows at a time.

const { settings } = vasculum;
const { createElement, showError } = vasculum.dom;
const { isMissingNumber, parseNumber } = vasculum.cells;

const MIN_NUMBER_FRACTION = 0.8; // so that a few cells such as "unknown" leave a column numeric
const LOAD_ERROR = "The directory report/ is missing or incomplete. Keep it beside this page, or repeat the command.";

const columnIndices = new Map(settings.columns.map(({ name }, index) => [name, index]));
const visibleColumns = settings.columns.filter(({ empty, hidden }) => !empty && !hidden);
const getColumn = (name) => settings.columns[columnIndices.get(name)];
const hasColumn = (name) => visibleColumns.includes(getColumn(name));
const mainColumnNames = settings.main.filter(hasColumn);

const chunkRequests = new Map();
const numericColumns = new Map();
const updatedRows = new Map(settings.updatedRows); // by index: rows that changed after the chunks were written

function loadChunk(chunkName) {
  if (!chunkRequests.has(chunkName)) {
    chunkRequests.set(chunkName, Promise.withResolvers());
    document.head.append(createElement("script", { src: `report/table/${chunkName}.js`, onerror: () => showError(LOAD_ERROR) }));
  }
  return chunkRequests.get(chunkName).promise;
}

// Each script in report/table/ calls this.
const receiveChunk = (chunkName, cells) => chunkRequests.get(chunkName).resolve(cells);

async function loadColumn(name) {
  const cells = await loadChunk(`column-${columnIndices.get(name)}`);
  for (const [rowIndex, row] of updatedRows) cells[rowIndex] = row[name] ?? null;
  return cells;
}

// Resolves to a Float64Array with NaN for missing cells, or to null if the column holds text.
async function loadNumericColumn(name) {
  const cells = await loadColumn(name);
  if (!numericColumns.has(name)) {
    const numbers = new Float64Array(cells.length);
    let [numberCount, textCount] = [0, 0];
    cells.forEach((cell, index) => {
      numbers[index] = parseNumber(cell);
      if (!Number.isNaN(numbers[index])) numberCount += 1;
      else if (!isMissingNumber(cell)) textCount += 1;
    });
    const isNumeric = getColumn(name).numeric || (numberCount && numberCount >= MIN_NUMBER_FRACTION * (numberCount + textCount));
    numericColumns.set(name, isNumeric ? numbers : null);
  }
  return numericColumns.get(name);
}

// Resolves to a Map of cells by column name.
async function loadRow(rowIndex) {
  const block = await loadChunk(`rows-${Math.floor(rowIndex / settings.rowsPerBlock)}`);
  const cells = block[rowIndex % settings.rowsPerBlock];
  return new Map(settings.columns.map(({ name }, index) => [name, cells[index]]));
}

function updateRow(rowIndex, cellsByName) {
  updatedRows.set(rowIndex, cellsByName);
  numericColumns.clear();
}

vasculum.table = {
  visibleColumns, mainColumnNames, getColumn, hasColumn, receiveChunk, loadColumn, loadNumericColumn, loadRow, updateRow,
};
