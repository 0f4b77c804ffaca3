// Parses and formats the table's cells.

// These count as missing only among numbers. In a text column, "none" is a value like any other.
const NOT_A_NUMBER_PATTERN = /^(|na|n\/a|nan|none|null|-|\.|#n\/a)$/i;
const BOUND_PATTERN = /^[<>≤≥]=?|\+$/; // as in an age of ">89" or "90+"

const isMissing = (cell) => cell === null || cell === undefined || cell === "";
const isMissingNumber = (cell) => isMissing(cell) || (typeof cell === "string" && NOT_A_NUMBER_PATTERN.test(cell.trim()));

// A metadata column is text, and may have decimal commas. A bound counts as its number.
function parseNumber(cell) {
  if (typeof cell === "number") return cell;
  if (isMissingNumber(cell)) return NaN;
  const number = Number(cell.trim().replace(BOUND_PATTERN, "").replace(",", ".") || NaN);
  return Number.isFinite(number) ? number : NaN;
}

function formatCell(cell) {
  if (typeof cell !== "number") return cell ?? "";
  const magnitude = Math.abs(cell);
  if (Number.isInteger(cell) || magnitude >= 1000) return cell.toFixed(0);
  // Ratios such as tortuosity vary only from their third digit on.
  return String(Number(cell.toPrecision(magnitude >= 1 && magnitude < 10 ? 4 : 3)));
}

function formatQuantity(cell, unit = "") {
  if (isMissing(cell)) return "–";
  return unit && unit !== "°" ? `${formatCell(cell)} ${unit}` : `${formatCell(cell)}${unit}`;
}

// A cell of the column `_picture` is a `PreviewCell` of manifest.py, or null if it has no files.
function parsePreviewCell(cell) {
  const [width = 1, height = 1, hasImage, maskNames = [], contentId = null, isWithheld, wasInV1Report] = cell ?? [];
  return { width, height, hasImage, maskNames, contentId, isWithheld, wasInV1Report };
}

vasculum.cells = { isMissing, isMissingNumber, parseNumber, formatCell, formatQuantity, parsePreviewCell };
