/* global HATCH, MapPainter, clamp, element, formatCount, formatSize, lastAtOrBefore, showTooltip,
   swatch, themeColour */
/* exported MapView */

/** One map with its ledger: which pool, range and event it shows, and what the pointer does. */
class MapView {
  /** `settings` holds the colouring and the search, which all the page's maps share. */
  constructor(data, map, settings) {
    Object.assign(this, { data, map, settings, labels: data.labels });
    for (const pool of map.pools) {
      // The most important come first in the data, and are painted last.
      pool.buffers = pool.buffers
        .reverse()
        .map(([born, died, addr, bytes, name, shape, site, role, blocker]) => ({
          born,
          died,
          addr,
          bytes,
          name,
          shape,
          site,
          role,
          blocker,
        }));
    }
    this.ledger = element("section", {});
    this.legend = element("div", { className: "row legend" });
    this.canvas = element("canvas", { tabIndex: 0, ariaLabel: "Address against time" });
    this.readout = element("p", { className: "readout" });
    this.jumps = element("div", { className: "row toolbar" });
    this.leftOut = element("p", { className: "quiet" });
    this.root = element(
      "section",
      {},
      this.legend,
      this.canvas,
      this.readout,
      this.jumps,
      this.leftOut,
    );
    this.listen();
    this.choose(map.pools[0]);
  }

  choose(pool, moment = pool.moments[0]) {
    this.pool = pool;
    this.sparse = pool.buffers.length < 500;
    this.cursor = moment.sample[0];
    this.showAll();
  }

  chooseByName(name) {
    this.choose(this.map.pools.find((pool) => pool.name === name) || this.pool);
  }

  showAll() {
    this.range = { first: 0, last: this.map.events, low: 0, high: this.pool.ledger.capacity || 1 };
  }

  setRange({ first, last, low, high }) {
    const fit = (from, to, least, limit) => {
      const span = Math.min(Math.max(to - from, least), limit);
      const start = clamp((from + to - span) / 2, 0, limit - span);
      return [start, start + span];
    };
    const capacity = this.pool.ledger.capacity || 1;
    [first, last] = fit(first, last, 4, this.map.events);
    [low, high] = fit(low, high, Math.max(256, capacity / 2 ** 40), capacity);
    this.range = { first, last, low, high };
  }

  /** By default about the cursor, and the middle of the buffers in view. */
  zoom(factor, event = this.cursor + 1, address = this.busyAddress()) {
    const { first, last, low, high } = this.range;
    const about = (centre, value) => centre + (value - centre) * factor;
    this.setRange({
      first: about(event, first),
      last: about(event, last),
      low: about(address, low),
      high: about(address, high),
    });
  }

  busyAddress() {
    const { low, high } = this.range;
    const live = this.pool.buffers.filter(
      (buffer) => buffer.born <= this.cursor && buffer.died > this.cursor,
    );
    const addresses = live
      .map((buffer) => buffer.addr)
      .filter((addr) => addr >= low && addr <= high);
    return addresses.length ? Math.min(...addresses) : (low + high) / 2;
  }

  pan(events, bytes) {
    const { first, last, low, high } = this.range;
    this.setRange({
      first: first + events,
      last: last + events,
      low: low + bytes,
      high: high + bytes,
    });
  }

  zoomTo(buffers) {
    if (!buffers.length) return;
    const padded = (from, to) => {
      const [start, end] = [Math.min(...buffers.map(from)), Math.max(...buffers.map(to))];
      return [start - (end - start) / 3, end + (end - start) / 3];
    };
    const [first, last] = padded(
      (buffer) => buffer.born,
      (buffer) => buffer.died,
    );
    const [low, high] = padded(
      (buffer) => buffer.addr,
      (buffer) => buffer.addr + buffer.bytes,
    );
    this.setRange({ first, last, low, high });
  }

  moveCursor(event) {
    this.cursor = clamp(Math.floor(event), 0, this.map.events - 1);
    const { first, last } = this.range;
    if (this.cursor < first || this.cursor + 1 > last)
      this.pan(this.cursor - (first + last) / 2, 0);
  }

  moveToMark(forward) {
    const { marks, events } = this.map;
    const at = lastAtOrBefore(marks, forward ? this.cursor : this.cursor - 1) + (forward ? 1 : 0);
    this.moveCursor(at < 0 ? 0 : at < marks.length ? marks[at][0] : events);
  }

  momentAtCursor() {
    return this.pool.moments.find((moment) => moment.sample[0] === this.cursor);
  }

  colourOf(buffer) {
    const { colourBy } = this.settings;
    return (
      this.data.colours[this.data.legend[colourBy].indexOf(buffer[colourBy])] ||
      this.data.otherColour
    );
  }

  /** After a change of pool, colouring or search. */
  refresh() {
    const { found } = this.settings;
    this.matches =
      found &&
      this.pool.buffers.filter((buffer) =>
        [buffer.name, buffer.shape, buffer.site, buffer.role].some((label) => found[label]),
      );
    this.showLedger();
    this.showLegend();
    this.showJumps();
    this.leftOut.textContent = this.pool.leftOut;
    this.draw();
  }

  draw() {
    this.painter = new MapPainter(this);
    this.painter.paint();
    this.readout.textContent = this.figuresAt(this.cursor).join(": ");
  }

  figuresAt(event) {
    const { pool, map } = this;
    const moment = pool.moments.find((known) => known.sample[0] === event);
    const [, allocated, reserved, reservable] = moment
      ? moment.sample
      : pool.samples[lastAtOrBefore(pool.samples, event)];
    const [, phase, step] = map.marks[lastAtOrBefore(map.marks, event)] || [0, 0, null];
    const marks = [phase && "phase " + this.labels[phase], step !== null && "step " + step].filter(
      Boolean,
    );
    const where = marks.length
      ? ` (${map.marksThinned ? "in or after " : ""}${marks.join(", ")})`
      : "";
    const figures = {
      allocated,
      reserved,
      free: pool.ledger.capacity - allocated - reserved,
      reservable,
    };
    const shown = pool.hasAddresses ? Object.keys(figures) : ["allocated", "free"];
    return [
      moment ? "At " + moment.at : `${pool.exact ? "After" : "Near"} event ${event}${where}`,
      shown.map((name) => `${formatSize(figures[name])} ${name}`).join(", "),
    ];
  }

  showLedger() {
    const { ledger, moments, name, hasAddresses } = this.pool;
    const { colours, legend, otherColour } = this.data;
    const roles =
      this.settings.colourBy === "role" ? legend.role.map((role) => this.labels[role]) : [];
    const parts = [
      ...ledger.roles.map(({ role, bytes }) => [
        role,
        bytes,
        colours[roles.indexOf(role)] || otherColour,
      ]),
      ["padding", ledger.padding, "var(--quiet)"],
      ["holes (free, but not reservable)", ledger.holes, "var(--holes)"],
      [
        hasAddresses ? "bottom hole (free and reservable)" : "free",
        ledger.bottom_hole,
        "var(--paper)",
      ],
      ["reservation", ledger.reservation, "var(--reservation)"],
    ].filter(([, bytes]) => bytes > 0);
    const bar = element("div", { className: "ledger" });
    const keys = element("div", { className: "row legend" });
    for (const [label, bytes, background] of parts) {
      const title = `${label}: ${formatCount(bytes)} bytes`;
      Object.assign(bar.appendChild(element("div", { title })).style, {
        background,
        flex: `${bytes / ledger.capacity} 1 0`,
      });
      keys.append(
        Object.assign(swatch(background, element("b", {}, formatSize(bytes)), " " + label), {
          title,
        }),
      );
    }
    const when = moments[0].kind === "failure" ? "the failure" : "its tightest";
    const heading = `${this.map.title ? this.map.title + ": the" : "The"} ${formatSize(ledger.capacity)} of ${name} at ${when}`;
    this.ledger.replaceChildren(element("h2", {}, heading), bar, keys);
  }

  showLegend() {
    const { pool, data, settings } = this;
    const used = new Set(pool.buffers.map((buffer) => this.colourOf(buffer)));
    const named = data.legend[settings.colourBy].map((label, i) => [
      data.colours[i],
      this.labels[label],
    ]);
    const keys = [...named, [data.otherColour, named.length ? "other" : "buffers"]].filter(
      ([colour]) => used.has(colour),
    );
    if (pool.buffers.some((buffer) => buffer.blocker)) keys.push([HATCH, "blockers"]);
    if (pool.samples.some((sample) => sample[2])) keys.push(["var(--reservation)", "reservation"]);
    if (pool.moments.some((moment) => moment.request))
      keys.push(["var(--alarm)", "refused request"]);
    const title = pool.hasAddresses
      ? "Address against time"
      : "The host has a total and no addresses";
    this.legend.replaceChildren(
      element("b", {}, this.map.title || title),
      ...(pool.hasAddresses ? keys : []).map((key) => swatch(...key)),
    );
  }

  showJumps() {
    const button = (label, act) =>
      element(
        "button",
        {
          type: "button",
          onclick: () => {
            act();
            this.settings.changed();
          },
        },
        label,
      );
    const buttons = this.map.pools.flatMap((pool) =>
      pool.moments
        .filter((moment) => pool === this.pool || moment.request)
        .map((moment) => {
          const what = moment.kind === "tightest" ? "tightest moment" : moment.kind;
          const where = pool === this.pool ? ", event " + moment.sample[0] : " on " + pool.name;
          return button(`Go to the ${what}${where}`, () => this.choose(pool, moment));
        }),
    );
    const blockers = this.pool.buffers.filter((buffer) => buffer.blocker);
    if (blockers.length) buttons.push(button("Zoom to the blockers", () => this.zoomTo(blockers)));
    this.jumps.replaceChildren(...buttons);
  }

  /** What lies under a point of the canvas, as lines of text. */
  describe(x, y) {
    const { painter, pool, labels } = this;
    const holds = (box, slack) =>
      box &&
      x >= box[0] - slack &&
      x <= box[0] + box[2] + slack &&
      y >= box[1] - slack &&
      y <= box[1] + box[3] + slack;
    const refused =
      pool.hasAddresses &&
      pool.moments.find((moment) => moment.request && holds(painter.requestBox(moment), 0));
    if (refused) return [refused.text, refused.blockers, ...this.figuresAt(refused.sample[0])];
    if (x < painter.left || x > painter.right) return null;
    const [event, address] = [painter.eventAt(x), painter.addressAt(y)];
    const near =
      y > painter.bottom + 2
        ? []
        : (this.matches || pool.buffers)
            .filter((buffer) => holds(painter.boxOf(buffer), 2))
            .reverse();
    const under = (buffer) =>
      buffer.born <= event &&
      event <= buffer.died &&
      buffer.addr <= address &&
      address < buffer.addr + buffer.bytes;
    const blockers = near.filter((buffer) => buffer.blocker && holds(painter.boxOf(buffer), 0));
    const buffer = blockers.find(under) || blockers[0] || near.find(under) || near[0];
    if (!buffer) return this.figuresAt(Math.min(Math.floor(event), this.map.events - 1));
    const end = buffer.died < this.map.events ? "until event " + buffer.died : "to the end";
    return [
      labels[buffer.name],
      buffer.blocker && "A blocker",
      [formatSize(buffer.bytes), labels[buffer.shape], labels[buffer.role]]
        .filter(Boolean)
        .join(" · "),
      labels[buffer.site],
      `At address ${formatCount(buffer.addr)}, from event ${buffer.born} ${end}`,
    ];
  }

  listen() {
    const { canvas } = this;
    let grip = null;
    canvas.onpointerdown = (pointer) => {
      if (pointer.button !== 0) return;
      grip = { x: pointer.offsetX, y: pointer.offsetY, pans: pointer.shiftKey };
      canvas.setPointerCapture(pointer.pointerId);
    };
    canvas.onpointermove = (pointer) => {
      showTooltip(pointer, grip ? null : this.describe(pointer.offsetX, pointer.offsetY));
      if (grip) this.drag(grip, pointer.offsetX, pointer.offsetY);
    };
    canvas.onpointerup = (pointer) => {
      if (grip && !grip.pans) this.select(grip, pointer.offsetX, pointer.offsetY);
      grip = null;
      this.draw();
    };
    canvas.onpointercancel = canvas.onpointerleave = () => {
      grip = null;
      showTooltip(null, null);
    };
    canvas.ondblclick = () => {
      this.showAll();
      this.draw();
    };
    // The plain wheel is left to scroll the page.
    canvas.addEventListener(
      "wheel",
      (wheel) => {
        if (!wheel.ctrlKey && !wheel.metaKey) return;
        wheel.preventDefault();
        const factor = Math.exp(clamp(wheel.deltaY, -50, 50) / 150);
        this.zoom(
          factor,
          this.painter.eventAt(wheel.offsetX),
          this.painter.addressAt(wheel.offsetY),
        );
        this.draw();
      },
      { passive: false },
    );
  }

  drag(grip, x, y) {
    const { painter } = this;
    if (grip.pans) {
      this.pan(
        painter.eventAt(grip.x) - painter.eventAt(x),
        painter.addressAt(grip.y) - painter.addressAt(y),
      );
      Object.assign(grip, { x, y });
    }
    this.draw();
    this.painter.pen.strokeStyle = themeColour("ink");
    this.painter.pen.strokeRect(grip.x, grip.y, x - grip.x, y - grip.y);
  }

  /** A click moves the cursor. A drag zooms in along each axis on which it went some way. */
  select(grip, x, y) {
    const { painter } = this;
    const range = { ...this.range };
    const wide = Math.abs(x - grip.x) > 6;
    const tall = Math.abs(y - grip.y) > 6 && Math.min(y, grip.y) < painter.bottom;
    const ordered = (...values) => values.sort((left, right) => left - right);
    if (wide) [range.first, range.last] = ordered(painter.eventAt(grip.x), painter.eventAt(x));
    if (tall) [range.low, range.high] = ordered(painter.addressAt(grip.y), painter.addressAt(y));
    if (wide || tall) this.setRange(range);
    else this.moveCursor(painter.eventAt(x));
  }
}
