"use strict";
const { report, plots } = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c6bd1", "#a6761d", "#b5b500", "#00a8b0"];
const [BROWN, SLATE, GREY] = ["#9c4a4a", "#5b84b1", "#8a949e"];
const MIB = 2 ** 20;
const GIB = 2 ** 30;
const MOST_ROWS = 10;
const CONFIG = { displayModeBar: false, responsive: true, showTips: false };
const findings = [...report.findings, ...report.bounded];
const byId = (id) => document.getElementById(id);
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const colourOf = (number) => (number > report.findings.length ? SLATE : COLOURS[number - 1] ?? BROWN);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
let selected = null;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function coloured(element, colour) {
  element.style.setProperty("--colour", colour);
  return element;
}

function verdictTag(text) {
  const tag = make("span", { className: "tag" }, text);
  tag.dataset.tag = text;
  return tag;
}

const pairs = (rows) => rows.flatMap(([name, ...value]) => [make("dt", {}, name), make("dd", {}, ...value)]);
const labelled = (label, texts) => texts.filter(Boolean).map((text) => [label, text]);
const tableRow = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));

// The timeline

function layout(xTitle, yTitle, extra) {
  const axis = (text) => ({ title: { text }, gridcolor: themed("--line"), zeroline: false, automargin: true });
  return {
    paper_bgcolor: "transparent", plot_bgcolor: "transparent", font: { color: themed("--text") },
    hoverlabel: { bgcolor: themed("--panel") }, margin: { t: 10, r: 10, b: 40, l: 50 }, showlegend: false,
    xaxis: axis(xTitle), yaxis: axis(yTitle), ...extra,
  };
}

function drawLegend(id, entries) {
  byId(id).replaceChildren(...entries.map(({ label, colour, className = "" }) =>
    coloured(make("li", { className }, label), colour)));
}

function drawPools({ pools, times_s: x }) {
  byId("pools-part").hidden = !pools.length;
  if (!pools.length) return;
  const legend = [];
  const curve = (sizes, name, pool, colour, className) => {
    if (!sizes.length) return [];
    legend.push({ label: `${name} in ${pool.name}'s pool`, colour, className });
    const look = className ? { line: { color: colour } } : { line: { width: 0 }, fill: "tozeroy", fillcolor: `${colour}99` };
    return [{ x, y: sizes.map((size) => size / MIB), name, mode: "lines", hovertemplate: "%{y:,.0f} MiB", ...look }];
  };
  const curves = pools.flatMap((pool, index) => {
    const colour = COLOURS[(index + 1) % COLOURS.length];
    return [...curve(pool.live_bytes, "live", pool, colour, ""), ...curve(pool.reserved_bytes, "reserved", pool, colour, "line")];
  });
  Plotly.react("pools", curves, layout("seconds", "MiB", { hovermode: "x unified", height: 220 }), CONFIG);
  drawLegend("pools-legend", legend);
}

// The chart library reads markup in its labels. It gets numbers, and the page draws the legend.
function drawTimeline() {
  const plot = plots[byId("device").selectedIndex];
  if (!plot) return;
  const x = plot.times_s;
  const isLarge = Math.max(...plot.nvml_bytes, plot.full_at_bytes) >= 2 * GIB;
  const [unit, unitBytes, digits] = isLarge ? ["GiB", GIB, 2] : ["MiB", MIB, 0];
  const scaled = (sizes) => sizes.map((size) => size / unitBytes);
  const hovertemplate = `%{customdata:,.${digits}f} ${unit}`;
  const stacked = { x, stackgroup: "held", mode: "none" };
  const floor = { ...stacked, y: scaled(x.map(() => plot.floor_bytes)), fillcolor: "transparent", hoverinfo: "skip" };
  const legend = [];
  const areas = plot.areas.map(({ label, finding_numbers: numbers, growth_bytes, height_bytes }) => {
    const colour = numbers.length ? colourOf(numbers[0]) : GREY;
    legend.push({ label, colour, order: numbers[0] ?? findings.length + 1 });
    return {
      ...stacked, y: scaled(height_bytes), customdata: scaled(growth_bytes), hovertemplate,
      name: numbers.length === 1 ? `finding ${numbers[0]}` : label,
      fillcolor: colour + (selected === null || numbers.includes(selected) ? "cc" : "26"),
    };
  });
  legend.sort((a, b) => a.order - b.order);
  const lines = [];
  const addLine = (label, colour, dash, trace) => {
    legend.push({ label, colour, className: "line" });
    lines.push({ name: label, mode: "lines", line: { color: colour, width: 1.5, dash }, hoverinfo: "skip", ...trace });
  };
  const nvml = scaled(plot.nvml_bytes);
  addLine(report.source, themed("--text"), "solid", { x, y: nvml, customdata: nvml, hovertemplate, hoverinfo: "all" });
  const top = plot.full_at_bytes === null ? Math.max(...nvml) : plot.full_at_bytes / unitBytes;
  if (plot.full_at_bytes !== null) {
    const ends = [Math.min(x[0], ...plot.failures_s), Math.max(x.at(-1), ...plot.failures_s)];
    addLine(`GPU capacity, ${plot.capacity} in all`, themed("--unsure"), "dash", { x: ends, y: [top, top] });
  }
  if (plot.failures_s.length) {
    addLine("out of memory", themed("--bad"), "solid", {
      x: plot.failures_s.flatMap((time) => [time, time, null]), y: plot.failures_s.flatMap(() => [0, top, null]),
      mode: "lines+markers", marker: { symbol: "x", size: plot.failures_s.flatMap(() => [0, 12, 0]), opacity: 1 },
    });
  }
  Plotly.react("timeline", [floor, ...areas, ...lines],
    layout("seconds", `growth in ${unit}`, { hovermode: "x unified", uirevision: plot.name }), CONFIG);
  drawLegend("legend", legend);
  drawPools(plot);
  byId("below-zero").hidden = -plot.floor_bytes / unitBytes <= top / 50;
  const correlation = plot.correlation === null ? "" : ` Correlation ${plot.correlation.toFixed(2)}.`;
  byId("growth").textContent = `Growth: ${plot.growth}.${correlation}`;
}

// By so many quarters of the range in view, at each end.
function moveTimeline(fromQuarters, toQuarters) {
  const [from, to] = byId("timeline").layout.xaxis.range;
  const quarter = (to - from) / 4;
  Plotly.relayout("timeline", { "xaxis.range": [from + fromQuarters * quarter, to + toQuarters * quarter] });
}

function setUpTimeline() {
  const section = byId("timeline-section");
  section.hidden = !plots.length;
  byId("device").append(...plots.map((plot) => make("option", {}, plot.name)));
  byId("device-choice").hidden = plots.length < 2;
  byId("device").onchange = drawTimeline;
  byId("zoom-in").onclick = () => moveTimeline(1, -1);
  byId("zoom-out").onclick = () => moveTimeline(-2, 2);
  byId("earlier").onclick = () => moveTimeline(-1, -1);
  byId("later").onclick = () => moveTimeline(1, 1);
  byId("reset").onclick = () => Plotly.relayout("timeline", { "xaxis.autorange": true, "yaxis.autorange": true });
  const buttons = { "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", ArrowLeft: "earlier", ArrowRight: "later", 0: "reset" };
  section.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target === byId("device") || !buttons[event.key]) return;
    event.preventDefault();
    byId(buttons[event.key]).click();
  };
  // The chart library cancels the press that would give it the focus, and the swipe that would scroll.
  byId("timeline").addEventListener("mousedown", () => byId("timeline").focus({ preventScroll: true }), true);
  for (const id of ["timeline", "pools", "links"]) {
    byId(id).addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
  }
}

// Who holds whose memory

function drawLinks() {
  const chosen = selected === null ? report.findings : [findings[selected - 1]];
  const pairings = chosen.flatMap((finding) => finding.links);
  byId("links-section").hidden = !pairings.length;
  if (!pairings.length) return;
  const unit = pairings.some((each) => each.holder.rank === null || each.owner.rank === null) ? "pid" : "rank";
  const totals = new Map();
  for (const each of pairings) {
    const [holder, owner] = [each.holder[unit], each.owner[unit]];
    const mib = (totals.get(`${holder} ${owner}`)?.mib ?? 0) + each.size_bytes / MIB;
    totals.set(`${holder} ${owner}`, { holder, owner, mib });
  }
  const links = [...totals.values()].sort((a, b) => b.mib - a.mib);
  const isFew = links.length <= 32;
  const plan = layout(`owner's ${unit}`, `holder's ${unit}`, {});
  if (isFew) {
    for (const axis of [plan.xaxis, plan.yaxis]) Object.assign(axis, { type: "category", categoryorder: "array",
      categoryarray: [...new Set(links.flatMap((link) => [link.holder, link.owner]))].sort((a, b) => a - b) });
  }
  // A picture of one or two pairs says less than their rows.
  byId("links").hidden = links.length <= 2;
  if (links.length > 2) {
    Plotly.react("links", [{
      x: links.map((link) => link.owner), y: links.map((link) => link.holder), mode: "markers", cliponaxis: false,
      hovertemplate: `${unit} %{y} holds %{marker.color:,.0f} MiB of ${unit} %{x}<extra></extra>`,
      marker: { color: links.map((link) => link.mib), cmin: 0, cmax: links[0].mib, symbol: "square", size: isFew ? 24 : 5,
        colorscale: [[0, "#56b4e9"], [1, "#d55e00"]], colorbar: { title: { text: "MiB" }, thickness: 10 } },
    }], plan, CONFIG);
  }
  const caption = links.length > MOST_ROWS ? `The largest ${MOST_ROWS} of ${links.length}` : "";
  byId("link-table").replaceChildren(make("caption", {}, caption), tableRow("th", ["Holder", "Owner", "At most"]),
    ...links.slice(0, MOST_ROWS).map((link) => tableRow("td",
      [`${unit} ${link.holder}`, `${unit} ${link.owner}`, `${Math.round(link.mib).toLocaleString("en")} MiB`])));
}

// Findings

function stackFold({ title, frames }) {
  const lines = frames.map((frame) => make("li", { className: frame.is_site ? "own" : "" },
    frame.text, ...(frame.source ? [make("code", {}, frame.source)] : [])));
  return make("details", { hidden: !frames.length }, make("summary", {}, title), make("ol", {}, ...lines));
}

async function copy(code, button) {
  // A page that is served without TLS has no clipboard object.
  getSelection().selectAllChildren(code);
  const isCopied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false)
    || document.execCommand("copy");
  button.textContent = isCopied ? "Copied" : "Selected";
  setTimeout(() => { button.textContent = "Copy"; }, 2000);
}

function stepRow([label, text, setting]) {
  if (setting === null) return [label, text];
  const code = make("code", {}, setting);
  const button = make("button", { onclick: () => copy(code, button) }, "Copy");
  return [label, make("div", { className: "setting" }, code, button), make("div", { className: "hint" }, text)];
}

function findingCard(finding) {
  const { number } = finding;
  const button = make("button", { onclick: () => select(selected === number ? null : number) },
    `${number}. `, verdictTag(finding.tag), " ", make("span", {}));
  button.hidden = report.findings.length === 1 && finding.id === report.headline.finding_id;
  const rows = pairs([...finding.facts, ...finding.all_steps.map(stepRow)]);
  const body = make("div", {}, make("dl", {}, ...rows), ...finding.stacks.map(stackFold));
  return coloured(make("article", {}, button, body), colourOf(number));
}

function select(number) {
  selected = number;
  findings.forEach((finding, index) => {
    const [button, body] = cards[index].children;
    const isOpen = finding.number === (number ?? 1) || button.hidden;
    button.setAttribute("aria-pressed", finding.number === number);
    button.lastChild.textContent = isOpen ? finding.title : finding.brief;
    body.hidden = !isOpen;
  });
  const has = (plot) => plot.areas.some((area) => area.finding_numbers.includes(number));
  if (plots.some(has) && !has(plots[byId("device").selectedIndex])) byId("device").selectedIndex = plots.findIndex(has);
  drawTimeline();
  drawLinks();
}

function balanceRows({ title, columns, rows }) {
  const cells = (row) => [row.processes, ...row.figures.map((figure) => figure.toLocaleString("en"))];
  return [tableRow("th", [title, ...columns]), ...rows.map((row) => tableRow("td", cells(row)))];
}

// The page

const { headline } = report;
document.title = `${report.simulated ? "SIMULATED " : ""}${headline.tag}: ${headline.text} - gpuleak`;
byId("simulated").hidden = !report.simulated;
byId("simulated").append(verdictTag("SIMULATED"), " ", report.simulated ?? "");
byId("verdict").append(verdictTag(headline.tag), " ", headline.text,
  ...headline.additions.map((text) => make("span", { className: "addition" }, text)));

// Many failures would push the remedy off the first screen.
const failureRows = report.failures.map((failure) => ["Failed", failure.text, stackFold(failure.stack)]);
const moreFailures = failureRows.splice(2);
if (moreFailures.length) {
  failureRows.push(["", make("details", {}, make("summary", {}, counted(moreFailures.length, "more failed allocation")),
    make("dl", {}, ...pairs(moreFailures)))]);
}
byId("outlook").append(...pairs([...failureRows, ...report.failure_state, ...labelled("GPU full", [report.until_full])]));

const notices = [
  ...labelled("Bounded", [report.stranded]), ...report.reserve, ...labelled("Not seen", report.gaps), ...labelled(report.source, report.process_growth),
  ...labelled("Growth", [plots.length !== 1 && report.growth]), ...report.notes, ["Run", report.run],
];
byId(report.findings.length ? "notices" : "outlook").append(...pairs(notices));

const cards = findings.map(findingCard);
byId("findings-column").hidden = !report.findings.length;
byId("findings").append(...cards.slice(0, report.findings.length));
byId("bounded").append(...cards.slice(report.findings.length));
byId("bounded-fold").hidden = !report.bounded.length;
byId("bounded-fold").firstChild.append(counted(report.bounded.length, "bounded finding"));
byId("balances-fold").hidden = !report.balances.length;
byId("balances-fold").addEventListener("toggle",
  () => byId("balances").append(make("table", {}, ...report.balances.flatMap(balanceRows))), { once: true });
byId("setup").append(...pairs([["Command", report.command], ...report.versions, ...report.settings]));
setUpTimeline();
matchMedia("(prefers-color-scheme: dark)").onchange = () => select(selected);
select(null);
