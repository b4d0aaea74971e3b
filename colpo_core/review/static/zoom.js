// Zooming and panning by wheel, drag, pinch and double click.

export class Zoom {
  scale = 1;
  x = 0; // of the content's centre from the stage's, in pixels
  y = 0;
  most = 8;
  #pointers = new Map();

  constructor(stage, content, changed) {
    Object.assign(this, { stage, content, changed });
    stage.addEventListener("wheel", event => {
      if (this.scale === 1 && event.deltaY > 0) return; // the page scrolls on
      event.preventDefault();
      this.by(Math.exp(-Math.max(-120, Math.min(120, event.deltaY)) / 300), this.#fromCentre(event));
    }, { passive: false });
    stage.addEventListener("dblclick", event => this.by(this.scale > 1 ? 0 : 3, this.#fromCentre(event)));
    stage.addEventListener("pointerdown", event => {
      if (event.target !== stage) return;
      stage.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, this.#fromCentre(event));
    });
    stage.addEventListener("pointermove", event => this.#move(event));
    for (const end of ["pointerup", "pointercancel"]) {
      stage.addEventListener(end, event => this.#pointers.delete(event.pointerId));
    }
  }

  /** Zoom by a factor, keeping one point where it is. A factor of 0 fits the photo. */
  by(factor, [x, y] = [0, 0]) {
    const scale = Math.max(1, Math.min(this.most, this.scale * factor)), grown = scale / this.scale;
    this.scale = scale;
    this.pan((x - this.x) * (1 - grown), (y - this.y) * (1 - grown));
  }

  pan(right, down) {
    const within = (offset, side) => Math.max(-side, Math.min(side, offset));
    this.x = within(this.x + right, ((this.scale - 1) * this.stage.clientWidth) / 2);
    this.y = within(this.y + down, ((this.scale - 1) * this.stage.clientHeight) / 2);
    this.content.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
    this.stage.classList.toggle("zoomed", this.scale > 1);
    this.changed();
  }

  #move(event) {
    const before = this.#pointers.get(event.pointerId), now = this.#fromCentre(event);
    if (!before) return;
    this.#pointers.set(event.pointerId, now);
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    const apart = point => Math.hypot(point[0] - other[0], point[1] - other[1]) || 1;
    if (other) this.by(apart(now) / apart(before), other);
    else this.pan(now[0] - before[0], now[1] - before[1]);
  }

  #fromCentre({ clientX, clientY }) {
    const { left, top, width, height } = this.stage.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }
}
