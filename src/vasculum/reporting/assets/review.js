// The backend of `vasculum review`: decisions, laterality, and the history of edits.

const { settings, server, table, tools, viewer } = vasculum;
const { getElement, createElement, showError } = vasculum.dom;

const COMMON_REASONS = ["blurred", "too dark", "artifact", "disc not visible", "pathology", "wrong segmentation", "not a fundus photograph"];

const reasonInput = getElement("reason");

const loadVerdicts = async () => (await table.loadColumn("review")).map((verdict) => verdict || "unchecked");

// Searches the list from the image on the screen onward, and then from its start.
async function goToUnchecked() {
  const [verdicts, { rowIndices, index }] = [await loadVerdicts(), viewer.state];
  const start = rowIndices.indexOf(index) + 1;
  const next = [...rowIndices.slice(start), ...rowIndices.slice(0, start)].find((each) => verdicts[each] === "unchecked");
  if (next !== undefined) viewer.goToRow(next);
  else getElement("save-state").textContent = "All checked";
  if (next === undefined && index < 0) showError("Every image in this list has been checked.");
}

async function sendDecision(verdict, reason = "") {
  const { index, row, rows } = viewer.state;
  if (rows.images[index] !== row.get("image")) return; // the next image is not on the screen yet
  getElement("viewport").focus();
  const isStored = await server.sendChange({ type: "decision", verdict, reason });
  if (isStored && verdict && viewer.state.index === index) await goToUnchecked();
}

function showRow(row) {
  const [verdict, reason, details] = [row.get("review"), row.get("review_reason"), row.get("_details")];
  const time = new Date(row.get("review_time")).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const textContent = verdict ? `${verdict}${reason ? ` (${reason})` : ""} by ${row.get("review_grader")}, ${time}` : `Unchecked. You are ${settings.grader}.`;
  Object.assign(getElement("decision").firstChild, { className: verdict || "hint", textContent });
  getElement("clear-decision").hidden = !verdict;
  if (document.activeElement !== reasonInput) reasonInput.value = reason ?? "";
  Object.assign(getElement("laterality"), { value: details.laterality ?? "", disabled: Boolean(details.refusal) });
  for (const id of ["undo", "redo", "reset"]) getElement(id).disabled = !details.actions.includes(id);
  tools.showTool();
}

async function initialize(onChange) {
  document.body.classList.add("review");
  server.initialize(onChange);
  tools.initialize();
  const reasons = new Set([...(await table.loadColumn("review_reason")).filter(Boolean), ...COMMON_REASONS]);
  getElement("reasons").append(...[...reasons].map((value) => createElement("option", { value })));
  getElement("start-review").onclick = goToUnchecked;
  getElement("accept").onclick = () => sendDecision("accepted");
  getElement("clear-decision").onclick = () => sendDecision(null);
  getElement("decision-form").onsubmit = (event) => {
    event.preventDefault();
    sendDecision("excluded", reasonInput.value.trim());
  };
  reasonInput.onkeydown = (event) => {
    if (event.key !== "Escape") return;
    event.preventDefault(); // which would close the viewer
    getElement("viewport").focus();
  };
  getElement("laterality").onchange = ({ target }) => {
    server.sendChange({ type: "laterality", laterality: target.value || null });
    getElement("viewport").focus();
  };
  for (const type of ["undo", "redo", "reset"]) getElement(type).onclick = () => server.sendChange({ type });
}

const keyActions = {
  ...tools.keyActions,
  a: () => sendDecision("accepted"),
  x: () => {
    reasonInput.focus();
    reasonInput.select();
  },
  n: goToUnchecked,
  "ctrl+z": () => server.sendChange({ type: "undo" }),
  "ctrl+y": () => server.sendChange({ type: "redo" }),
  "ctrl+shift+z": () => server.sendChange({ type: "redo" }),
};

vasculum.backend = {
  verdictNames: ["unchecked", "accepted", "excluded"], keyActions, initialize, loadVerdicts, loadRow: server.loadRow, showRow,
};
