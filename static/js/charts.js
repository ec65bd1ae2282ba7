// Draws each {% chart %}. plotly.js is large, so it is fetched only once a page shows a chart.

// Unless an element has this id, plotly.js adds an inline style for maps, which the security policy refuses.
const MAP_STYLE_ID = "17ae9e42e4fa3e7c06fe95ec91b1119e5a4c05dc79afabe050bbaba88da47580";
document.head.append(Object.assign(document.createElement("template"), { id: MAP_STYLE_ID }));

let loading;
const loadPlotly = (src) =>
  (loading ??= new Promise((onload) => document.head.append(Object.assign(document.createElement("script"), { src, onload }))));

// A variable's own value is still "light-dark(…)"; only a property that uses it has the colour in force.
function colour(variable) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(${variable})`;
  const value = getComputedStyle(probe).color;
  probe.remove();
  return value;
}

const isObject = (value) => value?.constructor === Object;
function merge(base, changes) {
  const merged = { ...base };
  for (const [key, value] of Object.entries(changes)) merged[key] = isObject(value) && isObject(base[key]) ? merge(base[key], value) : value;
  return merged;
}

function sharedLayout() {
  const axis = { automargin: true, fixedrange: true, zeroline: false, gridcolor: colour("--border"), linecolor: colour("--border") };
  return {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: colour("--muted") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { t: 12, r: 12, b: 8, l: 8, pad: 4 },
    bargap: 0.25,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hoverlabel: { bgcolor: colour("--surface"), bordercolor: colour("--border-strong"), font: { color: colour("--text") } },
    xaxis: { ...axis, showgrid: false },
    yaxis: { ...axis, rangemode: "tozero" },
  };
}

const withColours = (key, value) => (/^--[a-z][a-z0-9-]*$/.test(value) && typeof value === "string" ? colour(value) : value);

async function draw(element) {
  await loadPlotly(element.dataset.plotly);
  const first = !element.figure;
  element.figure ??= element.querySelector("script").textContent;
  const { data, layout } = JSON.parse(element.figure, withColours);
  await Plotly.react(element, data, merge(sharedLayout(), layout), { displayModeBar: false, responsive: true });
  if (!first) return;
  element.on("plotly_click", ({ points: [{ customdata }] }) => {
    if (typeof customdata === "string" && /^(\/(?!\/)|\?)/.test(customdata)) location.assign(customdata);
  });
}

const charts = () => [...document.querySelectorAll("[data-plotly]")];
const drawAll = () => charts().forEach(draw);
document.addEventListener("htmx:afterSettle", () => charts().filter((chart) => !chart.figure).forEach(draw));
document.addEventListener("themechange", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
drawAll();
