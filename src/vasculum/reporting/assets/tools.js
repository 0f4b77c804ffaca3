// The editing tools. Each turns a click or a drag into a change, which review/changes.py describes.

const { settings, brush, ellipse, viewer } = vasculum;
const { getElement, createElement, createSwatch } = vasculum.dom;
const { parsePreviewCell } = vasculum.cells;
const { sendRequest, sendChange } = vasculum.server;

const CLICK_TOLERANCE = 12; // screen pixels
const NEW_DIAMETERS = { disc: 0.14, cup: 0.06 }; // of the image's shorter side
const PREPARE_DELAY_MILLISECONDS = 300; // so that stepping through images does not run the model on each

const { map } = viewer.viewport;
const getBox = (name) => viewer.state.row?.get("_details").boxes[name];

function createVesselTool(label, type, hint) {
  const onClick = (point, { shiftKey }) => sendChange({ type, point, tolerance: CLICK_TOLERANCE / 2 ** map.getZoom(), is_single_segment: shiftKey });
  return { label, hint, onClick };
}

function createBrushTool(label, paint, hint) {
  const onStroke = (points, diameter) => sendChange({ type: "stroke", paint, points, diameter });
  return { label, hint, color: settings.colors[paint], onStroke };
}

function createEllipseTool(label, name) {
  const onBox = (box) => sendChange({ type: "ellipse", name, box });
  const onClick = (point) => {
    const { width, height } = parsePreviewCell(viewer.state.row.get("_picture"));
    const diameter = NEW_DIAMETERS[name] * Math.min(width, height);
    onBox(ellipse.centerBox(getBox(name) ?? [0, 0, diameter, diameter], point));
  };
  return { label, hint: `Drag the handles, or click the ${name}'s center.`, color: settings.colors[name], maskName: name, onBox, onClick };
}

const TOOLS = [
  { label: "Pan", hint: "" },
  createVesselTool("Swap", "swap", "Click a vessel to swap artery and vein. With Shift, only between two junctions."),
  createVesselTool("Delete", "delete", "Click a false vessel. With Shift, only between two junctions."),
  createVesselTool("Leave out", "omit", "Click a numbered vessel to leave it out of CRAE or CRVE, and its label to include it again."),
  createBrushTool("Artery", "artery", "Drag to paint an artery. [ and ] resize the brush."),
  createBrushTool("Vein", "vein", "Drag to paint a vein. [ and ] resize the brush."),
  createBrushTool("Erase", "background", "Drag to erase vessels. [ and ] resize the brush."),
  createEllipseTool("Disc", "disc"),
  createEllipseTool("Cup", "cup"),
  { label: "Fovea", hint: "Click the fovea.", onClick: (point) => sendChange({ type: "fovea", point }) },
].map((tool, index) => ({ ...tool, key: String((index + 1) % 10) }));

const state = { tool: TOOLS[0], prepareTimer: null };

// Called when the tool or the row changes.
function showTool() {
  const [{ tool }, { row }] = [state, viewer.state];
  const { refusal } = row.get("_details");
  const isEditing = tool !== TOOLS[0] && !refusal;
  for (const [index, button] of [...getElement("tools").children].entries()) {
    Object.assign(button, { ariaPressed: TOOLS[index] === tool, disabled: Boolean(index && refusal) });
  }
  getElement("tool-hint").textContent = refusal || tool.hint;
  getElement("viewport").classList.toggle("editing", isEditing);
  ellipse.showEllipse(isEditing && getBox(tool.maskName), tool.onBox);
  clearTimeout(state.prepareTimer);
  if (isEditing) state.prepareTimer = setTimeout(() => sendRequest("prepare", { image: row.get("image") }), PREPARE_DELAY_MILLISECONDS);
}

function selectTool(tool) {
  state.tool = tool;
  brush.setBrush(tool.onStroke ? { color: tool.color ?? "#000", onStroke: tool.onStroke } : null);
  showTool();
}

function initialize() {
  brush.initialize();
  getElement("tools").append(...TOOLS.map((tool) => createElement(
    "button",
    { title: tool.hint, value: tool.label, onclick: () => selectTool(tool) },
    tool.color ? createSwatch(tool.color) : "",
    tool.label,
    createElement("kbd", { textContent: tool.key }),
  )));
  map.on("click", ({ latlng, originalEvent }) => state.tool.onClick?.(vasculum.viewport.toPoint(latlng), originalEvent));
}

const keyActions = {
  ...Object.fromEntries(TOOLS.map((tool) => [tool.key, () => selectTool(tool)])),
  "[": () => brush.resizeBrush(-1),
  "]": () => brush.resizeBrush(1),
};

vasculum.tools = { initialize, showTool, keyActions };
