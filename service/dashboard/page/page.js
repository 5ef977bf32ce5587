// Everything that the server sends goes into the page as text, never as markup.

import { clockTime, createChart } from "./chart.js";

const REFRESH_MS = 5000;
const KINDS = { key: "Key", address: "No key, counted by address", descriptor: "Descriptor" };

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US");
const sum = (minutes, field) => minutes.reduce((total, minute) => total + minute[field], 0);
const title = (caller) => caller.label || caller.name || "No key or address";

let selected = null;

const drawChart = createChart(byId("chart"), (minute) => {
  byId("pointed").textContent = minute
    ? `${clockTime(minute.start)}: ${count(minute.allowed)} allowed, ${count(minute.refused)} refused`
    : "";
});

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

const cell = (...children) => make("td", "", ...children);
const numberCell = (number) => make("td", number ? "number" : "number quiet", count(number));
const tagIf = (condition, text) => (condition ? [" ", make("span", "tag", text)] : []);

function barCell(parts, most) {
  const bar = make("div", "bar");
  for (const [className, size] of Object.entries(parts)) {
    bar.appendChild(make("i", className)).style.width = `${(100 * size) / most}%`;
  }
  return cell(bar);
}

function fillTable(id, rows, whenEmpty) {
  const empty = make("td", "quiet", whenEmpty);
  empty.colSpan = byId(id).tHead.rows[0].cells.length;
  const body = make("tbody", "", ...(rows.length ? rows : [make("tr", "", empty)]));
  // Left alone if nothing changed, so that focus and selected text survive a refresh.
  if (!body.isEqualNode(byId(id).tBodies[0])) byId(id).tBodies[0].replaceWith(body);
}

function showNotice(element, ...children) {
  element.hidden = !children.some(Boolean);
  (element.querySelector("pre") ?? element).replaceChildren(...children.filter(Boolean));
}

async function ask(path, body) {
  const response = await fetch(`api/${path}`, body === undefined ? {} : { method: "POST", body });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function select(caller) {
  selected = caller;
  refresh();
}

function showCallers(callers) {
  const most = Math.max(...callers.map((caller) => caller.allowed + caller.refused));
  const rows = callers.map((caller) => {
    const fingerprint = caller.label ? [" ", make("code", "", caller.name)] : [];
    const row = make(
      "tr",
      "",
      cell(make("button", "caller", title(caller)), ...fingerprint),
      make("td", "quiet", caller.limit?.text ?? "none"),
      numberCell(caller.allowed),
      numberCell(caller.refused),
      barCell({ allowed: caller.allowed, refused: caller.refused }, most),
    );
    row.title = `Domain ${caller.domain}`;
    row.dataset.id = caller.id;
    row.ariaCurrent = caller.id === selected?.id;
    row.onclick = () => select(caller);
    return row;
  });
  fillTable("callers", rows, "Nobody in this span.");
}

function showRefusals({ refusals, allowed, refused }) {
  byId("totals").textContent = `${count(refused)} of ${count(allowed + refused)} calls since start`;
  const rows = refusals.map((rule) =>
    make(
      "tr",
      "",
      cell(rule.name, make("span", "quiet", ` in ${rule.domain}`), ...tagIf(rule.shadow, "shadow")),
      numberCell(rule.refused),
      barCell({ refused: rule.refused }, refusals[0].refused),
    ),
  );
  fillTable("refusals", rows, "Nothing has been refused.");
}

function showRules({ rules, rule_count, loaded_at, warnings, reload_error, from_saved_copy }) {
  const shown = rules.length < rule_count ? `The first ${rules.length} of ` : "";
  const noun = rule_count === 1 ? "rule" : "rules";
  const time = new Date(loaded_at * 1000).toLocaleString();
  byId("loaded").textContent = `${shown}${count(rule_count)} ${noun}, loaded ${time}`;
  showNotice(byId("reload-error"), !from_saved_copy && reload_error);
  showNotice(byId("saved-rules"), from_saved_copy && reload_error);
  showNotice(byId("warnings"), warnings.join("\n"));
  const rows = rules.map((rule) =>
    make(
      "tr",
      "",
      make("td", "quiet", rule.domain),
      cell(rule.name),
      cell(rule.summary),
      numberCell(rule.allowed),
      numberCell(rule.refused),
    ),
  );
  fillTable("rules", rows, "No rules are loaded.");
}

function showPlans({ plans }) {
  byId("plans").hidden = plans.length === 0;
  const rows = plans.map((plan) =>
    make(
      "tr",
      "",
      make("td", "quiet", plan.domain),
      cell(plan.name, ...tagIf(plan.is_default, "default")),
      cell(plan.limit),
      numberCell(plan.keys),
    ),
  );
  fillTable("plans", rows, "");
}

function showHistory(caller, minutes) {
  const limit = minutes.findLast((minute) => minute.allowed + minute.refused > 0)?.limit;
  const about = [KINDS[caller.kind], caller.label && caller.name, `in domain ${caller.domain}`];
  byId("caller-name").textContent = title(caller);
  byId("caller-about").textContent = `${about.filter(Boolean).join(" ")}, over the last hour`;
  byId("caller-figures").hidden = false;
  byId("caller-allowed").textContent = count(sum(minutes, "allowed"));
  byId("caller-refused").textContent = count(sum(minutes, "refused"));
  byId("caller-limit").textContent = limit?.text ?? "none";
  const crowded = minutes.filter((minute) => !minute.exact).length;
  byId("accuracy").textContent = crowded
    ? `Counts may be too low in ${crowded} of these minutes, which had too many callers to keep.`
    : "Exact counts, for this instance. The last minute is still running.";
  drawChart(minutes);
}

async function refresh() {
  try {
    const overview = await ask(`overview/${byId("span").value}`);
    selected ??= overview.by_refusals[0] ?? overview.by_calls[0] ?? null;
    showCallers(overview[byId("order").value]);
    showRefusals(overview);
    showRules(overview);
    showPlans(overview);
    const caller = selected;
    if (caller) {
      const { minutes } = await ask("history", caller.id);
      if (caller === selected) showHistory(caller, minutes);
    }
    showNotice(byId("offline"));
  } catch (error) {
    showNotice(byId("offline"), `These figures are out of date: ${error.message}`);
  }
}

async function find(event) {
  event.preventDefault();
  const text = byId("find-text").value;
  byId("find").reset();
  try {
    const { callers } = await ask("find", text);
    const choices = callers.map((caller) => {
      const button = make("button", "caller", `${caller.name} in ${caller.domain}`);
      button.onclick = () => select(caller);
      return button;
    });
    if (callers.length === 0) {
      showNotice(byId("found"), "No calls from that caller are on record for the last hour.");
      return;
    }
    showNotice(byId("found"), ...(callers.length > 1 ? ["Several match:", ...choices] : []));
    select(callers[0]);
  } catch (error) {
    showNotice(byId("found"), `The look-up failed: ${error.message}`);
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

byId("find").onsubmit = find;
byId("order").onchange = refresh;
byId("span").onchange = refresh;
keepFresh();
