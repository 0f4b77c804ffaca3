// A Leaflet map whose coordinates are an image's pixels, from the first pixel's center.

const MAX_ZOOM = 5; // 32 screen pixels for each of the image's
const PIXEL_CRS = { ...L.CRS.Simple, transformation: new L.Transformation(1, 0, 1, 0) };

const toLatLng = ([x, y]) => new L.LatLng(y, x);
const toPoint = ({ lng, lat }) => [lng, lat];

class Viewport {
  #size = { width: 1, height: 1 };
  #fitZoom = 0;

  constructor(element) {
    const zoomOptions = { zoomSnap: 0, minZoom: -10, maxZoom: MAX_ZOOM, doubleClickZoom: false, boxZoom: false, wheelPxPerZoomLevel: 90 };
    // Leaflet drops a change of view that comes during an animation, such as a step to the next image.
    const options = { ...zoomOptions, zoomAnimation: false, inertia: false, trackResize: false, keyboard: false };
    this.map = new L.Map(element, { ...options, crs: PIXEL_CRS, zoomControl: false, attributionControl: false, center: [0, 0], zoom: 0 });
    new ResizeObserver(() => element.clientWidth && this.setImageSize(this.#size)).observe(element);
  }

  get bounds() {
    return new L.LatLngBounds([-0.5, -0.5], [this.#size.height - 0.5, this.#size.width - 0.5]);
  }

  // The center as fractions of the image, and the zoom relative to the one that fits the image.
  getView() {
    const [x, y] = toPoint(this.map.getCenter());
    return { x: (x + 0.5) / this.#size.width, y: (y + 0.5) / this.#size.height, zoom: this.map.getZoom() - this.#fitZoom };
  }

  setView({ x, y, zoom }) {
    const center = toLatLng([x * this.#size.width - 0.5, y * this.#size.height - 0.5]);
    this.map.setView(center, this.#fitZoom + zoom, { reset: true });
  }

  // Keeps the view, even if the image or the element has another size.
  setImageSize({ width, height }) {
    const view = this.getView();
    this.map.invalidateSize({ pan: false });
    const { x, y } = this.map.getSize();
    this.#size = { width, height };
    this.#fitZoom = Math.log2(Math.min(x / width, y / height) || 1);
    Object.assign(this.map.options, { minZoom: this.#fitZoom - 1, maxZoom: Math.max(MAX_ZOOM, this.#fitZoom) });
    this.setView(view);
  }

  fitImage() {
    this.setView({ x: 0.5, y: 0.5, zoom: 0 });
  }

  zoomBy(levels) {
    this.map.setZoom(this.map.getZoom() + levels, { animate: false });
  }

  // Makes each of the two viewports follow the other.
  linkTo(other) {
    let isFollowing = false;
    for (const [source, target] of [[this, other], [other, this]]) {
      source.map.on("move", () => {
        if (isFollowing || [source, target].some(({ map }) => !map.getContainer().clientWidth)) return;
        isFollowing = true;
        target.setView(source.getView());
        isFollowing = false;
      });
    }
  }
}

vasculum.viewport = { Viewport, toLatLng, toPoint };
