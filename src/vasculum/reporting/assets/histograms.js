// Draws a histogram of each column for each group of rows.

const { getElement, createElement, createSvgElement } = vasculum.dom;
const { formatCell } = vasculum.cells;
const { selectSortedValues, computeMedian } = vasculum.statistics;

const BIN_COUNT = 32;
const MAX_GROUP_COUNT = 12;
const MIN_BAR_HEIGHT = 0.05; // so that a single value stays visible

const createLabelRow = (...texts) => createElement("div", {}, ...texts.map((textContent) => createElement("small", { textContent })));

function createChart(values, min, max) {
  const counts = new Array(BIN_COUNT).fill(0);
  for (const value of values) counts[Math.min(BIN_COUNT - 1, Math.floor((BIN_COUNT * (value - min)) / (max - min || 1)))] += 1;
  const maxCount = Math.max(...counts);
  const bars = counts.map((count, x) => {
    const height = count && Math.max(MIN_BAR_HEIGHT, count / maxCount);
    return createSvgElement("rect", { x, y: 1 - height, width: 0.85, height });
  });
  return createSvgElement("svg", { viewBox: `0 0 ${BIN_COUNT} 1`, preserveAspectRatio: "none" }, ...bars);
}

async function drawHistogram(card, columnName, groups) {
  const numbers = await vasculum.table.loadNumericColumn(columnName);
  let [min, max] = [Infinity, -Infinity];
  for (const value of numbers ?? []) {
    if (value < min) min = value;
    if (value > max) max = value;
  }
  for (const [label, rowIndices] of groups.slice(0, MAX_GROUP_COUNT)) {
    const sorted = selectSortedValues(numbers, rowIndices);
    const summary = sorted.length ? `median ${formatCell(computeMedian(sorted))} of ${sorted.length.toLocaleString()}` : "no values";
    card.append(createLabelRow(label, summary), createChart(sorted, min, max));
  }
  const omittedGroups = groups.length > MAX_GROUP_COUNT ? `${groups.length - MAX_GROUP_COUNT} more groups` : "";
  if (min <= max) card.append(createLabelRow(formatCell(min), omittedGroups, formatCell(max)));
}

// A column is loaded only once its histogram scrolls into view.
function showHistograms(columnNames, groups, onSelect) {
  const observer = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      observer.unobserve(target);
      drawHistogram(target, target.value, groups);
    }
  });
  const cards = columnNames.map(vasculum.table.getColumn).map(({ name, label, unit, meaning }) => createElement(
    "button",
    { className: "histogram", value: name, title: meaning, onclick: () => onSelect(name) },
    createElement("b", {}, `${label} `, createElement("small", { textContent: unit })),
  ));
  getElement("histograms").replaceChildren(...cards);
  for (const card of cards) observer.observe(card);
}

vasculum.histograms = { showHistograms };
