// The stage viewer, in a notebook and in a saved page. viewer.py writes the HTML that it works on.
//
// An element lists its links in `data-links`: first what it is, then what it belongs to.

const LINKED = "[data-links]";
const ZOOM = { least: 0.05, legible: 0.75, natural: 1.2, most: 5, step: 1.25 };
const PAN_PIXELS = 60;
const DRAG_PIXELS = 4;
const PNG = { scale: 3, longestSide: 8000 };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const all = (scope, selector) => [...scope.querySelectorAll(selector)];
const clamp = (x, least, most) => Math.min(Math.max(x, least), most);
const linksOf = (element) => element.dataset.links.split(" ").filter(Boolean);
const kindOf = (link) => link.split("-")[0];

// What an element is: its first link, and those of that kind that follow, as in `for i, j`.
function identity(links) {
  const end = links.findIndex((link) => kindOf(link) !== kindOf(links[0]));
  return end < 0 ? links : links.slice(0, end);
}

// What pointing at an element means. If it names no op, it has those of the element around it.
function subjectOf(element) {
  const links = linksOf(element);
  const around = element.parentElement.closest(LINKED);
  const ops = links.filter((link) => kindOf(link) === "op");
  return { is: identity(links), links, ops: ops.length || !around ? ops : subjectOf(around).ops };
}

// Scroll the pane, and never the page.
function reveal(element) {
  const pane = element.closest(".lv-paper");
  const [inner, outer] = [element, pane].map((x) => x.getBoundingClientRect());
  const offset = (start, size, room) =>
    start >= 0 && start + size <= room ? 0 : start - Math.max((room - size) / 3, 0);
  pane.scrollTop += offset(inner.top - outer.top, inner.height, pane.clientHeight);
  pane.scrollLeft += offset(inner.left - outer.left, inner.width, pane.clientWidth);
}

// Lights everything in one explorer that shows the same thing.
class Highlighter {
  pointed = null;
  pinned = null;
  current = [];

  constructor(element, signal) {
    this.element = element;
    // A widget is rendered before it has a place, so its root is looked up at each event.
    const on = (type, handle) =>
      document.addEventListener(type, (event) => this.root.contains(event.target) && handle(event), {
        signal,
        capture: true,
      });
    for (const type of ["pointerover", "focusin"]) on(type, (event) => this.point(event.target));
    for (const type of ["pointerout", "focusout"]) on(type, () => this.point(null));
    on("click", ({ target }) => target.closest(`${LINKED}, .lv-paper`) && this.pin(target));
    on("keydown", ({ key }) => key === "Escape" && this.pin(this.element));
    on("lx-light", ({ detail }) => {
      this.current = detail.links;
      this.paintCurrent();
      all(this.element, ".lv-c .lv-code > .lx-current").slice(-1).forEach(reveal);
    });
  }

  get root() {
    return this.element.closest(".lx-root") ?? this.element;
  }

  point(target) {
    const element = target?.closest(LINKED);
    if (!element && !this.pointed) return;
    this.pointed = element ? subjectOf(element) : null;
    this.paint();
  }

  pin(target) {
    if (target.closest(".lv-dragged")) return;
    const element = target.closest(LINKED);
    const subject = element && subjectOf(element);
    this.pinned = String(subject?.links) === String(this.pinned?.links) ? null : subject;
    this.pointed = null;
    this.paint();
    this.revealPinned(target.closest(".lv-paper"));
  }

  // What is the subject or belongs to it, and what the subject belongs to. A pane that has none of
  // those shows the subject's ops: a tensor that was fused away still has the code that made it.
  // Failing that, it shows the ops that use the subject, as for a buffer that a schedule made.
  matches(subject) {
    if (!subject) return [];
    const [is, related, ops] = [subject.is, subject.links, subject.ops].map((x) => new Set(x));
    const carrying = (wanted) => (x) => linksOf(x).some((link) => wanted.has(link));
    const isRelated = (x) => identity(linksOf(x)).some((link) => related.has(link));
    const found = all(this.root, LINKED).filter((x) => carrying(is)(x) || isRelated(x));
    const opsOfUses = new Set(found.filter(carrying(is)).flatMap((x) => subjectOf(x).ops));
    for (const wanted of [ops, opsOfUses]) {
      const dark = all(this.element, ".lv-paper").filter((x) => !found.some((y) => x.contains(y)));
      found.push(...dark.flatMap((pane) => all(pane, LINKED).filter(carrying(wanted))));
    }
    return found;
  }

  mark(name, elements) {
    for (const element of all(this.root, `.${name}`)) element.classList.remove(name);
    for (const element of elements) element.classList.add(name);
  }

  paint() {
    const isPinned = !this.pointed || String(this.pointed.links) === String(this.pinned?.links);
    const lit = this.matches(this.pointed ?? this.pinned);
    this.mark("lx-lit", lit);
    this.mark("lx-pinned", isPinned ? lit : []);
  }

  // A loop or an access is current if it is named, and a statement if one of its accesses is.
  paintCurrent() {
    const current = new Set(this.current);
    const isCurrent = (element) => {
      const links = linksOf(element);
      if (kindOf(links[0]) !== "statement") return identity(links).some((x) => current.has(x));
      return links.some((link) => kindOf(link) === "access" && current.has(link));
    };
    const panes = all(this.element, ".lv-paper");
    this.mark("lx-current", panes.flatMap((pane) => all(pane, LINKED).filter(isCurrent)));
  }

  // How many links an element shares with the pinned one. A statement wins a tie with its loops.
  nearness(element) {
    const links = linksOf(element);
    const shared = links.filter((link) => this.pinned.links.includes(link));
    return shared.length + (kindOf(links[0]) === "statement") / 2;
  }

  revealPinned(except) {
    for (const pane of all(this.element, ".lv-paper")) {
      const lit = all(pane, ".lx-pinned");
      if (pane === except || !lit.length) continue;
      const itself = lit.find((x) => this.pinned.is.includes(linksOf(x)[0]));
      const nearest = lit.reduce((best, x) => (this.nearness(x) > this.nearness(best) ? x : best));
      reveal(itself ?? nearest);
    }
  }

  refresh() {
    this.pointed = null;
    this.paint();
    this.paintCurrent();
    this.revealPinned();
  }
}

// One diagram in its pane. The pane does not scroll by wheel, so the notebook does.
class Diagram {
  constructor(pane) {
    this.pane = pane;
    this.svg = pane.querySelector("svg");
    this.size = this.svg.viewBox.baseVal;
  }

  get scale() {
    return this.svg.getBoundingClientRect().width / this.size.width;
  }

  get isCropped() {
    const { pane } = this;
    return pane.scrollWidth > pane.clientWidth + 1 || pane.scrollHeight > pane.clientHeight + 1;
  }

  resize(scale) {
    this.svg.style.width = `${this.size.width * scale}px`;
    this.svg.style.height = `${this.size.height * scale}px`;
  }

  fit(least) {
    const { pane, size } = this;
    const whole = Math.min(pane.clientWidth / size.width, pane.clientHeight / size.height);
    this.resize(clamp(whole, least, ZOOM.natural));
  }

  // The point under the pointer, or else the middle of the pane, stays where it is.
  zoom(factor, pointer) {
    const pane = this.pane.getBoundingClientRect();
    const x = pointer?.clientX ?? pane.left + pane.width / 2;
    const y = pointer?.clientY ?? pane.top + pane.height / 2;
    const before = this.svg.getBoundingClientRect();
    this.resize(clamp(this.scale * factor, ZOOM.least, ZOOM.most));
    const after = this.svg.getBoundingClientRect();
    const grown = after.width / before.width;
    this.pan(after.left + (x - before.left) * grown - x, after.top + (y - before.top) * grown - y);
  }

  pan(x, y) {
    this.pane.scrollBy(x, y);
  }

  get source() {
    const copy = this.svg.cloneNode(true);
    copy.removeAttribute("style");
    for (const shape of all(copy, LINKED)) {
      for (const name of shape.getAttributeNames()) shape.removeAttribute(name);
    }
    return new XMLSerializer().serializeToString(copy);
  }

  async file(kind) {
    if (kind === "svg") return new Blob([this.source], { type: "image/svg+xml" });
    const image = new Image();
    image.src = `data:image/svg+xml,${encodeURIComponent(this.source)}`;
    await image.decode();
    const { width, height } = this.size;
    const scale = Math.min(PNG.scale, PNG.longestSide / Math.max(width, height));
    const canvas = document.createElement("canvas");
    Object.assign(canvas, { width: width * scale, height: height * scale });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    return new Promise((resolve) => canvas.toBlob(resolve));
  }

  async download(name, kind) {
    const href = URL.createObjectURL(await this.file(kind));
    Object.assign(document.createElement("a"), { href, download: `${name}.${kind}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}

class Viewer {
  view = "diagram";
  stopped = new AbortController();

  // `choose` is called with the name of the stage that the learner asks for.
  constructor(element, choose) {
    Object.assign(this, { element, choose });
    element.classList.add("lv-viewer", "lv-live");
    // JupyterLab's command mode takes the keys, unless the focused element itself says not to.
    element.addEventListener("focusin", ({ target }) => (target.dataset.lmSuppressShortcuts = true));
    this.highlighter = new Highlighter(element, this.stopped.signal);
    element.addEventListener("click", ({ target }) => this.press(target.closest("button")));
    element.addEventListener("keydown", (event) => this.key(event));
    element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.drag(event));
    this.resized = new ResizeObserver(() => this.adjust((x) => x.fit(ZOOM.legible), false));
  }

  stop() {
    this.stopped.abort();
    this.resized.disconnect();
  }

  get stages() {
    return all(this.element, "[data-stage]").map((button) => button.dataset.stage);
  }

  get diagram() {
    const pane = this.element.querySelector(".lv-shown .lv-diagram");
    return pane?.querySelector("svg") && pane.clientWidth ? new Diagram(pane) : null;
  }

  sheet(stage) {
    return this.element.querySelector(`[data-sheet="${stage}"]`);
  }

  add(html) {
    const sheet = document.createRange().createContextualFragment(html).firstElementChild;
    if (sheet && !this.sheet(sheet.dataset.sheet)) this.element.querySelector(".lv-c").before(sheet);
  }

  // Until the stage's sheet has come, the one before stays, dimmed.
  show(stage) {
    this.stage = stage;
    const { element } = this;
    const sheet = this.sheet(stage);
    element.setAttribute("aria-busy", !sheet);
    element.dataset.showing = this.view;
    for (const button of all(element, "[data-stage], [data-view]")) {
      const { dataset } = button;
      button.setAttribute("aria-pressed", dataset.stage === stage || dataset.view === this.view);
    }
    for (const button of all(element, "[data-step]")) {
      button.setAttribute("aria-disabled", !this.neighbour(Number(button.dataset.step)));
    }
    if (!sheet) return;
    for (const other of all(element, ".lv-sheet")) other.classList.toggle("lv-shown", other === sheet);
    this.resized.disconnect();
    this.resized.observe(sheet.querySelector(".lv-diagram"));
    this.adjust((diagram) => diagram.fit(ZOOM.legible), false);
    this.highlighter.refresh();
  }

  neighbour(by) {
    return this.stages[this.stages.indexOf(this.stage) + by];
  }

  // Once the learner has zoomed a diagram, it is not fitted again unasked.
  adjust(change, byHand = true) {
    const { diagram } = this;
    if (diagram && (byHand || !diagram.pane.dataset.zoomed)) change(diagram);
    if (diagram && byHand) diagram.pane.dataset.zoomed = true;
    const more = this.element.querySelector(".lv-more");
    if (more) more.textContent = diagram?.isCropped ? "Drag to see the rest" : "";
  }

  press(button) {
    const { stage, step, view, tool } = button?.dataset ?? {};
    const wanted = step ? this.neighbour(Number(step)) : stage;
    if (wanted) this.choose(wanted);
    if (tool) this.use(tool);
    if (view) {
      this.view = view;
      this.show(this.stage);
    }
  }

  use(tool) {
    if (tool === "in") this.adjust((diagram) => diagram.zoom(ZOOM.step));
    else if (tool === "out") this.adjust((diagram) => diagram.zoom(1 / ZOOM.step));
    else if (tool === "fit") this.adjust((diagram) => diagram.fit(ZOOM.least));
    else this.diagram?.download(this.stage, tool);
  }

  key(event) {
    const { key, target, shiftKey } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [arrow, pane] = [ARROWS[key], target.closest(".lv-paper")];
    const tool = { "+": "in", "=": "in", "-": "out", 0: "fit" }[key];
    if (arrow && target.closest(".lv-stepper")) this.step(arrow[0] + arrow[1]);
    else if (arrow && pane && shiftKey) pane.scrollBy(...arrow.map((x) => x * PAN_PIXELS));
    else if (arrow && pane) this.walk(pane, target, arrow[0] + arrow[1]);
    else if (pane && (key === "Enter" || key === " ")) this.highlighter.pin(target);
    else if (tool) this.use(tool);
    else if (key === "Enter" && target.matches("button")) target.click();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  step(by) {
    const stage = this.neighbour(by);
    if (!stage) return;
    this.element.querySelector(`[data-stage="${stage}"]`).focus();
    this.choose(stage);
  }

  // A pane is one stop for Tab, and the arrows go through what is in it.
  walk(pane, from, by) {
    const items = all(pane, LINKED);
    const item = items[clamp(items.indexOf(from) + by, 0, items.length - 1)];
    if (!item) return;
    item.setAttribute("tabindex", -1);
    item.focus({ preventScroll: true });
    reveal(item);
  }

  wheel(event) {
    if (!(event.ctrlKey || event.metaKey) || !event.target.closest(".lv-diagram")) return;
    event.preventDefault();
    this.adjust((diagram) => diagram.zoom(ZOOM.step ** clamp(-event.deltaY / 50, -1, 1), event));
  }

  drag(start) {
    const pane = start.target.closest(".lv-diagram");
    if (!pane || start.button) return;
    const [left, top, ended] = [pane.scrollLeft, pane.scrollTop, new AbortController()];
    const on = (type, handle) => document.addEventListener(type, handle, { signal: ended.signal });
    on("pointermove", (event) => {
      const [x, y] = [event.clientX - start.clientX, event.clientY - start.clientY];
      if (Math.hypot(x, y) > DRAG_PIXELS) pane.classList.add("lv-dragged");
      if (pane.matches(".lv-dragged")) pane.scrollTo(left - x, top - y);
    });
    for (const type of ["pointerup", "pointercancel"]) {
      on(type, () => {
        ended.abort();
        setTimeout(() => pane.classList.remove("lv-dragged")); // After the click, which pins nothing.
      });
    }
  }
}

// As an anywidget. The kernel answers a change of `stage` with that stage's sheet.
function render({ model, el }) {
  const element = el.appendChild(document.createElement("div"));
  const viewer = new Viewer(element, (stage) => {
    model.set("stage", stage);
    model.save_changes();
  });
  let edition;
  function update() {
    if (edition !== model.get("edition")) {
      element.innerHTML = model.get("frame");
      viewer.highlighter.pin(element); // What was pinned belongs to the program before.
    }
    edition = model.get("edition");
    viewer.add(model.get("sheet"));
    viewer.show(model.get("stage"));
  }
  for (const name of ["edition", "sheet", "stage"]) model.on(`change:${name}`, update);
  update();
  return () => viewer.stop();
}

export default { render };
