// Lists the pairs from `vasculum compare` that a row belongs to, and their changes.

const { getElement, createElement, getFileUrl } = vasculum.dom;
const { updateAddress } = vasculum.address;

function createPairElements({ image, role, changes, picture }, isSelected) {
  const onclick = () => updateAddress({ pair: isSelected ? "" : image });
  const elements = [createElement("button", { textContent: `Beside its ${role}, ${image}`, ariaPressed: isSelected, onclick })];
  if (!isSelected) return elements;
  if (picture) elements.push(createElement("a", { href: getFileUrl(picture), target: "_blank", textContent: "Aligned picture" }));
  const tableRows = changes.map(([name, label, cell]) => vasculum.values.createValueRow({ name, label }, cell));
  return [...elements, createElement("table", {}, ...tableRows)];
}

const listPairs = (row) => row.get("_details")?.pairs ?? [];

function showPairs(row, selectedPair) {
  getElement("pairs").replaceChildren(...listPairs(row).flatMap((pair) => createPairElements(pair, pair === selectedPair)));
}

vasculum.pairs = { listPairs, showPairs };
