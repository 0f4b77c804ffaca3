// Shows one row's photograph, masks and landmarks as layers of a viewport, each with a checkbox.

const { settings } = vasculum;
const { createElement, createSwatch, getFileUrl } = vasculum.dom;
const { parsePreviewCell } = vasculum.cells;
const { toLatLng } = vasculum.viewport;

const LINE_STYLE = { color: "#fff", weight: 1.5, fill: false, interactive: false };

const visibilities = new Map(); // the reader's choices by layer name, which last from image to image

function createLabel(point, textContent, className) {
  const html = createElement("span", { textContent, className, style: `border-color:${settings.colors[className]}` });
  const icon = new L.DivIcon({ html, className: "vessel-label", iconSize: [0, 0] });
  return new L.Marker(toLatLng(point), { icon, interactive: false, keyboard: false });
}

// A `Stretch` of view_data.py.
function createStretchShapes([, vesselClass, rank, width, points]) {
  return [
    new L.Polyline(points.map(toLatLng), { ...LINE_STYLE, color: "#000", weight: 4.5 }),
    new L.Polyline(points.map(toLatLng), { ...LINE_STYLE, weight: 2 }),
    createLabel(points.at(-1), `${vesselClass[0].toUpperCase()}${rank} · ${width.toFixed(1)} px`, vesselClass),
  ];
}

// Each layer is { name, legend, isShownByDefault }, with the `url` of an image or a list of `shapes`.
function listImageLayers(row, { hasImage, maskNames }) {
  const versions = row.get("_details")?.versions ?? {};
  const getUrl = (directory, suffix) => getFileUrl(`report/${directory}/${row.get("_name")}${suffix}`) + (versions[directory] ? `?${versions[directory]}` : "");
  const layers = maskNames.map((name) => ({
    name, legend: settings.legends[name], url: getUrl(name, ".png"),
    isShownByDefault: name !== "vessels" || !maskNames.includes("arteries-veins"), // which would cover them
  }));
  return hasImage ? [{ name: "photograph", legend: [["Photograph"]], url: getUrl("photographs", ".jpg") }, ...layers] : layers;
}

function listShapeLayers(row, { width }) {
  const layers = [];
  if (typeof row.get("fovea_x") === "number") {
    const [x, y, radius] = [row.get("fovea_x"), row.get("fovea_y"), width / 60];
    const cross = [[[x - radius, y], [x + radius, y]], [[x, y - radius], [x, y + radius]]].map((line) => line.map(toLatLng));
    layers.push({ name: "fovea", legend: [["Fovea"]], shapes: [new L.Polyline(cross, LINE_STYLE)] });
  }
  if (typeof row.get("disc_x") === "number") {
    const [center, style] = [toLatLng([row.get("disc_x"), row.get("disc_y")]), { ...LINE_STYLE, dashArray: "5 6", opacity: 0.7, className: "zone" }];
    const shapes = settings.zoneRadii.map((radius) => new L.Circle(center, { ...style, radius: (radius * row.get("disc_diameter_px")) / 2 }));
    layers.push({ name: "zones", legend: [[settings.zoneTitle]], shapes });
  }
  const { stretches = [], omittedPoints = [] } = row.get("_details") ?? {};
  for (const [index, [zone, zoneStretches]] of [...Map.groupBy(stretches, ([zone]) => zone)].entries()) {
    const legend = [[`Widths, ${settings.zoneLabels[zone]}`]];
    layers.push({ name: `widths-${zone}`, legend, shapes: zoneStretches.flatMap(createStretchShapes), isShownByDefault: index === 0 });
  }
  const shapes = omittedPoints.map((point) => createLabel(point, "left out", "omitted"));
  return shapes.length ? [...layers, { name: "omitted", legend: [["Left out"]], shapes }] : layers;
}

const isShown = ({ name, isShownByDefault = true }) => visibilities.get(name) ?? isShownByDefault;

class LayerStack {
  #viewport;
  #layers = [];
  #fileName = null;
  #overlays = new Map();
  #shapes = new L.LayerGroup();

  constructor(viewport) {
    this.#viewport = viewport;
    this.#shapes.addTo(viewport.map);
  }

  showRow(row) {
    const preview = parsePreviewCell(row.get("_picture"));
    // A mask of the same image stays until its new version has loaded; another image's must not.
    if (row.get("_name") !== this.#fileName) this.#removeOverlays([]);
    this.#fileName = row.get("_name");
    this.#layers = [...listImageLayers(row, preview), ...listShapeLayers(row, preview)];
    this.#shapes.clearLayers();
    this.#viewport.setImageSize(preview);
    this.drawLayers();
  }

  drawLayers() {
    const shownLayers = this.#layers.filter(isShown);
    this.#removeOverlays(shownLayers.map(({ name }) => name));
    this.#shapes.clearLayers();
    for (const layer of shownLayers) {
      const { name, url, shapes = [] } = layer;
      for (const shape of shapes) this.#shapes.addLayer(shape);
      if (url && !this.#overlays.has(name)) {
        const options = { className: name, zIndex: this.#layers.indexOf(layer) + 1 };
        this.#overlays.set(name, new L.ImageOverlay(url, this.#viewport.bounds, options).addTo(this.#viewport.map));
      }
      const overlay = this.#overlays.get(name);
      if (overlay && overlay.getElement().getAttribute("src") !== url) overlay.setUrl(url);
    }
  }

  createCheckboxes(onChange) {
    return this.#layers.map((layer) => {
      const onchange = ({ target }) => {
        visibilities.set(layer.name, target.checked);
        onChange();
      };
      const checkbox = createElement("input", { type: "checkbox", name: layer.name, checked: isShown(layer), onchange });
      return createElement("label", {}, checkbox, ...layer.legend.flatMap(([label, color]) => (color ? [createSwatch(color), label] : [label])));
    });
  }

  #removeOverlays(keptNames) {
    for (const [name, overlay] of this.#overlays) {
      if (keptNames.includes(name)) continue;
      overlay.remove();
      this.#overlays.delete(name);
    }
  }
}

vasculum.layers = { LayerStack };
