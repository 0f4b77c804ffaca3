// Selects and orders rows as the address asks.
//
// `rows` holds the columns `images`, `statuses`, `messages`, `verdicts` and `reasonCodes`, and the `outliers`.

const { isMissing } = vasculum.cells;
const { getColumn, hasColumn, loadColumn, loadNumericColumn } = vasculum.table;

const STATUS_PRIORITIES = { failed: 2, flagged: 1, ok: 0 };

const splitReasonCodes = (cell) => cell?.match(/[^\s,;]+/g) ?? [];
const normalizeText = (cell) => String(cell ?? "").trim().toLowerCase();

function createStatusPredicate(rows, status = "all") {
  if (status === "all") return () => true;
  if (status === "outlier") return (index) => rows.outliers.zScores[index] > 0;
  const cells = Object.hasOwn(STATUS_PRIORITIES, status) ? rows.statuses : rows.verdicts;
  return (index) => cells[index] === status;
}

// Resolves to a { description, test } for each filter that the address sets, other than the status.
async function listFilters(rows, { search, outlier, reason, filter, min, max, is }) {
  const filters = [];
  const addFilter = (description, test) => filters.push({ description, test });
  if (search) {
    const text = normalizeText(search);
    addFilter(`the text “${search}”`, (index) => normalizeText(`${rows.images[index]}\n${rows.messages[index] ?? ""}`).includes(text));
  }
  if (hasColumn(outlier)) addFilter(`an outlier in ${getColumn(outlier).label}`, (index) => rows.outliers.columnNames[index]?.includes(outlier));
  if (reason) addFilter(`the reason ${reason}`, (index) => splitReasonCodes(rows.reasonCodes[index]).includes(reason));
  if (!hasColumn(filter)) return filters;
  const [{ label }, cells, numbers] = [getColumn(filter), await loadColumn(filter), await loadNumericColumn(filter)];
  if (numbers && min) addFilter(`${label} of at least ${min}`, (index) => numbers[index] >= Number(min));
  if (numbers && max) addFilter(`${label} of at most ${max}`, (index) => numbers[index] <= Number(max));
  if (is) addFilter(`${label} equal to “${is}”`, (index) => normalizeText(cells[index]) === normalizeText(is));
  return filters;
}

// Missing cells come last in either direction.
async function createComparator({ statuses, outliers: { zScores } }, { sort, reverse }) {
  const sign = reverse ? -1 : 1;
  if (!hasColumn(sort)) {
    return (a, b) => sign * (STATUS_PRIORITIES[statuses[b]] - STATUS_PRIORITIES[statuses[a]] || zScores[b] - zScores[a]);
  }
  const [cells, numbers] = [await loadColumn(sort), await loadNumericColumn(sort)];
  const collator = new Intl.Collator(undefined, { numeric: true });
  const isEmpty = numbers ? (index) => Number.isNaN(numbers[index]) : (index) => isMissing(cells[index]);
  const compareCells = numbers ? (a, b) => numbers[a] - numbers[b] : (a, b) => collator.compare(cells[a], cells[b]);
  return (a, b) => (isEmpty(a) || isEmpty(b) ? isEmpty(a) - isEmpty(b) : sign * compareCells(a, b));
}

// `filteredIndices` pass the filters. `rowIndices` also have the status, and are in order.
async function selectRows(rows, view) {
  const filters = await listFilters(rows, view);
  const filteredIndices = [...rows.images.keys()].filter((index) => filters.every(({ test }) => test(index)));
  const rowIndices = filteredIndices.filter(createStatusPredicate(rows, view.status)).sort(await createComparator(rows, view));
  const conditions = filters.map(({ description }) => description);
  if (view.status) conditions.unshift(`the status ${view.status}`);
  return { filteredIndices, rowIndices, conditions };
}

vasculum.query = { splitReasonCodes, createStatusPredicate, selectRows };
