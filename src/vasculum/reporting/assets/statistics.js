// Groups of rows, and the outliers within each group.

const { formatCell } = vasculum.cells;
const { mainColumnNames, loadColumn, loadNumericColumn } = vasculum.table;

const MIN_OUTLIER_GROUP_SIZE = 8;
const OUTLIER_Z_SCORE = 3.5;
const STANDARD_DEVIATIONS_PER_MAD = 1.4826; // of a normal distribution

// Resolves to [label, rowIndices] pairs, largest first. An empty `columnName` gives one group.
async function groupRows(columnName) {
  const cells = await loadColumn(columnName || "image");
  const groups = Map.groupBy(cells.keys(), (index) => (columnName ? formatCell(cells[index]) || "(empty)" : ""));
  return [...groups].sort((first, second) => second[1].length - first[1].length);
}

function selectSortedValues(numbers, rowIndices) {
  const values = new Float64Array(rowIndices.length);
  let count = 0;
  for (const index of rowIndices) if (!Number.isNaN(numbers?.[index] ?? NaN)) values[count++] = numbers[index];
  return values.subarray(0, count).sort();
}

const computeMedian = (sorted) => (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;

// For each row: its largest robust z-score if it is an outlier, and every main column in which it is one.
async function findOutliers(groups, rowCount) {
  const outliers = { zScores: new Float32Array(rowCount), columnNames: new Array(rowCount) };
  const columns = await Promise.all(mainColumnNames.map(loadNumericColumn));
  columns.forEach((numbers, columnIndex) => {
    for (const [, rowIndices] of groups) {
      const sorted = selectSortedValues(numbers, rowIndices);
      if (sorted.length < MIN_OUTLIER_GROUP_SIZE) continue;
      const median = computeMedian(sorted);
      const deviation = STANDARD_DEVIATIONS_PER_MAD * computeMedian(sorted.map((value) => Math.abs(value - median)).sort());
      if (!deviation) continue;
      for (const index of rowIndices) {
        const zScore = Math.abs(numbers[index] - median) / deviation;
        if (zScore > OUTLIER_Z_SCORE) {
          outliers.zScores[index] = Math.max(zScore, outliers.zScores[index]);
          outliers.columnNames[index] ??= [];
          outliers.columnNames[index].push(mainColumnNames[columnIndex]);
        }
      }
    }
  });
  return outliers;
}

vasculum.statistics = { groupRows, selectSortedValues, computeMedian, findOutliers };
