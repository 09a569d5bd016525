"use strict";
const report = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const MIB = 2 ** 20;
const MOST_ROWS = 10;
const CONFIG = { displayModeBar: false, responsive: true };
const byId = (id) => document.getElementById(id);
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const colourOf = (index) => COLOURS[index % COLOURS.length];
let selected = null;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function verdictTag(verdict) {
  const tag = make("span", { className: "tag" }, verdict);
  tag.dataset.verdict = verdict;
  return tag;
}

function pairs(rows) {
  return rows.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]);
}

function layout(xTitle, yTitle, extra) {
  const axis = (text) => ({ title: { text }, gridcolor: themed("--line"), zeroline: false, automargin: true });
  return {
    paper_bgcolor: "transparent", plot_bgcolor: "transparent", font: { color: themed("--text") },
    hoverlabel: { bgcolor: themed("--panel") }, margin: { t: 10, r: 10, b: 40, l: 60 },
    xaxis: axis(xTitle), yaxis: axis(yTitle), ...extra,
  };
}

// The chart library reads markup in its labels, so they come from numbers and verdicts alone.
function drawTimeline() {
  const device = report.devices[byId("device").selectedIndex];
  if (!device) return;
  const x = device.points.map((point) => point[0]);
  const sinceStart = (sizes) => sizes.map((size) => (size - sizes[0]) / MIB);
  const area = (name, y, colour, id) => ({
    x, y, name, meta: id, stackgroup: "held", mode: "none", hovertemplate: "%{y:,.0f} MiB",
    fillcolor: colour + (selected === null || selected === id ? "cc" : "26"),
  });
  const causes = report.findings.flatMap((finding, index) => {
    const sizes = device.causes[finding.id];
    return sizes ? [area(`${index + 1}. ${finding.verdict}`, sinceStart(sizes), colourOf(index), finding.id)] : [];
  });
  const rest = sinceStart(device.points.map((point) => point[2]))
    .map((held, at) => causes.reduce((left, cause) => left - cause.y[at], held));
  const nvml = {
    x, y: sinceStart(device.points.map((point) => point[1])), name: "NVML", mode: "lines",
    line: { color: themed("--text"), width: 1.5 }, hovertemplate: "%{y:,.0f} MiB",
  };
  const extra = { hovermode: "x unified", uirevision: device.name, legend: { orientation: "h", y: 1.12, traceorder: "normal" } };
  Plotly.react("timeline", [...causes, area("other allocations", rest, "#8a949e", ""), nvml],
    layout("seconds", "MiB since start-up", extra), CONFIG);
  const correlation = device.correlation === null ? "" : `. Correlation ${device.correlation.toFixed(2)}.`;
  byId("growth").textContent = `Growth: ${device.growth}${correlation}`;
}

function moveTimeline(event) {
  const [from, to] = byId("timeline").layout.xaxis.range;
  const step = (to - from) / 4;
  const ranges = {
    "+": [from + step, to - step], "=": [from + step, to - step], "-": [from - 2 * step, to + 2 * step],
    ArrowLeft: [from - step, to - step], ArrowRight: [from + step, to + step],
  };
  if (event.ctrlKey || event.metaKey || event.altKey || !(event.key in ranges || event.key === "0")) return;
  event.preventDefault();
  Plotly.relayout("timeline", event.key === "0"
    ? { "xaxis.autorange": true, "yaxis.autorange": true } : { "xaxis.range": ranges[event.key] });
}

function drawLinks() {
  const totals = new Map();
  for (const finding of report.findings.filter((each) => selected === null || each.id === selected)) {
    for (const [holder, owner, size] of finding.links) {
      const link = totals.get(`${holder} ${owner}`) ?? { holder, owner, mib: 0 };
      totals.set(`${holder} ${owner}`, { ...link, mib: link.mib + size / MIB });
    }
  }
  const links = [...totals.values()].sort((a, b) => b.mib - a.mib);
  byId("links-section").hidden = !links.length;
  if (!links.length) return;
  const { unit } = report;
  const isFew = links.length <= 32;
  const plan = layout(`owner's ${unit}`, `holder's ${unit}`, {});
  if (isFew) {
    for (const axis of [plan.xaxis, plan.yaxis]) Object.assign(axis, { type: "category", categoryorder: "array",
      categoryarray: [...new Set(links.flatMap((link) => [link.holder, link.owner]))].sort((a, b) => a - b) });
  }
  Plotly.react("links", [{
    x: links.map((link) => link.owner), y: links.map((link) => link.holder), mode: "markers", cliponaxis: false,
    hovertemplate: `${unit} %{y} holds %{marker.color:,.0f} MiB of ${unit} %{x}<extra></extra>`,
    marker: { color: links.map((link) => link.mib), cmin: 0, cmax: links[0].mib, symbol: "square", size: isFew ? 24 : 5,
      colorscale: [[0, "#56b4e9"], [1, "#d55e00"]], colorbar: { title: { text: "MiB" }, thickness: 10 } },
  }], plan, CONFIG);
  const row = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  const caption = links.length > MOST_ROWS ? `The largest ${MOST_ROWS} of ${links.length}` : "";
  byId("link-table").replaceChildren(make("caption", {}, caption), row("th", ["Holder", "Owner", "At most"]),
    ...links.slice(0, MOST_ROWS).map((link) => row("td",
      [`${unit} ${link.holder}`, `${unit} ${link.owner}`, `${Math.round(link.mib).toLocaleString("en")} MiB`])));
}

function stackOf({ title, frames }) {
  const lines = frames.map((frame) => make("li", { className: frame.own ? "own" : "" },
    frame.text, ...(frame.source ? [make("code", {}, frame.source)] : [])));
  return make("details", {}, make("summary", {}, title), make("ol", {}, ...lines));
}

function select(id) {
  selected = id;
  report.findings.forEach((finding, index) => {
    const [button, body] = byId("findings").children[index].children;
    button.setAttribute("aria-pressed", finding.id === id);
    body.hidden = id === null ? index > 0 : finding.id !== id;
  });
  const shown = report.devices[byId("device").selectedIndex];
  const holding = report.devices.findIndex((device) => id in device.causes);
  if (holding >= 0 && !(id in shown.causes)) byId("device").selectedIndex = holding;
  drawTimeline();
  drawLinks();
}

byId("verdict").append(verdictTag(report.verdict[0]), " ", report.verdict[1]);
byId("notices").append(...report.notices.map((notice) => make("li", {}, notice)));
byId("setup").append(...pairs(report.setup));
byId("device").append(...report.devices.map((device) => make("option", {}, device.name)));
byId("timeline-section").hidden = !report.devices.length;
byId("findings-section").hidden = !report.findings.length;
report.findings.forEach((finding, index) => {
  const button = make("button", { onclick: () => select(selected === finding.id ? null : finding.id) },
    `${index + 1}. `, verdictTag(finding.verdict), " ", finding.headline);
  const article = make("article", {}, button,
    make("div", {}, make("dl", {}, ...pairs(finding.rows)), ...finding.stacks.map(stackOf)));
  article.style.setProperty("--colour", colourOf(index));
  byId("findings").append(article);
});
byId("device").onchange = drawTimeline;
byId("timeline").onkeydown = moveTimeline;
matchMedia("(prefers-color-scheme: dark)").onchange = () => select(selected);
select(null);
