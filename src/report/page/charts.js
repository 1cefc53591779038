/* global element, formatSize, showTooltip, ticks */
/* exported barChart, lineChart */

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function explained(node, lines) {
  node.onpointermove = (pointer) => showTooltip(pointer, lines);
  node.onpointerleave = () => showTooltip(null, null);
  return node;
}

function chartLabel(x, y, anchor, words) {
  return shape("text", { x, y, "text-anchor": anchor }, words);
}

/** `bars` of { label, bytes, fits, ideal, text }, against `limits` of { label, bytes }. */
function barChart({ bars, limits }, colours) {
  const top = 18 * limits.length + 8;
  const bottom = top + 30 * bars.length;
  const most = Math.max(1, ...[...bars, ...limits].map((item) => item.bytes));
  const x = (bytes) => 150 + (bytes / most) * 600;
  const chart = shape("svg", { class: "chart", viewBox: `0 0 960 ${bottom + 24}` });
  for (const level of ticks(0, most, 8, true)) {
    chart.append(chartLabel(x(level), bottom + 16, "middle", formatSize(level)));
  }
  bars.forEach(({ label, bytes, fits, ideal, text }, i) => {
    const y = top + 30 * i;
    const style = `fill: ${fits === false ? "var(--alarm)" : ideal ? "var(--rule)" : colours[0]}`;
    chart.append(
      chartLabel(142, y + 16, "end", label),
      explained(shape("rect", { x: x(0), y, width: x(bytes) - x(0), height: 22, style }), [
        label,
        text,
      ]),
      chartLabel(x(most) + 10, y + 16, "start", text),
    );
  });
  limits.forEach(({ label, bytes }, i) => {
    chart.append(
      shape("path", { class: "limit", d: `M${x(bytes)} ${18 * i + 4}V${bottom}` }),
      chartLabel(x(bytes) - 5, 18 * i + 15, "end", `${label} ${formatSize(bytes)}`),
    );
  });
  return chart;
}

/** `lines` of { label, points }, each point [x, bytes, measured, text]. Zero is ruled. */
function lineChart({ lines, axis }, colours) {
  const extent = (field, ...also) => {
    const values = lines.flatMap((line) => line.points.map((point) => point[field])).concat(also);
    return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  };
  const [[first, last], [low, high]] = [extent(0), extent(1, 0)];
  const x = (value) => 80 + (last > first ? (value - first) / (last - first) : 0.5) * 760;
  const y = (bytes) => 320 - ((bytes - low) / (high - low || 1)) * 304;
  const chart = shape("svg", { class: "chart", viewBox: "0 0 960 366" });
  for (const level of ticks(low, high, 8, true)) {
    chart.append(
      shape("path", { class: level ? "rule" : "limit", d: `M74 ${y(level)}H846` }),
      chartLabel(68, y(level) + 4, "end", formatSize(level)),
    );
  }
  for (const value of ticks(first, last, 14, false))
    chart.append(chartLabel(x(value), 342, "middle", value));
  chart.append(chartLabel(460, 361, "middle", axis));

  // Each line is named at its end, so that none is known by its colour alone.
  const end = (line) => line.points[line.points.length - 1][1];
  const highestFirst = [...lines].sort((left, right) => end(right) - end(left));
  let taken = 0;
  highestFirst.forEach((line, rank) => {
    const colour = colours[lines.indexOf(line) % colours.length];
    const points = line.points.map(([value, bytes]) => `${x(value)},${y(bytes)}`).join(" ");
    chart.append(shape("polyline", { points, fill: "none", stroke: colour, "stroke-width": 2 }));
    for (const [value, bytes, measured, text] of line.points) {
      const r = measured || line.points.length <= 64 ? 4 : 2;
      const style = `stroke: ${colour}; fill: ${measured ? colour : r > 2 ? "var(--paper)" : colour}`;
      chart.append(
        explained(shape("circle", { cx: x(value), cy: y(bytes), r, style }), [line.label, text]),
      );
    }
    taken = Math.min(Math.max(y(end(line)) + 4, taken + 15), 360 - 15 * (lines.length - 1 - rank));
    chart.append(chartLabel(852, taken, "start", line.label));
  });
  return element("div", {}, chart);
}
