// One caller's minutes as stacked bars, under a line for its limit.

const HEIGHT = 260;
const MINUTE = 60;

const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(name);

export const clockTime = (seconds) =>
  new Date(seconds * 1000).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });

function bars(name) {
  return {
    fill: colour(name),
    width: 0,
    paths: uPlot.paths.bars({ size: [0.78] }),
    points: { show: false },
  };
}

function axis(more) {
  return {
    stroke: colour("--quiet"),
    grid: { stroke: colour("--line"), width: 1 },
    ticks: { show: false },
    ...more,
  };
}

// A minute without calls has no limit on record, and takes the nearest earlier one.
function limitLine(minutes) {
  let limit = minutes.find((minute) => minute.limit)?.limit;
  return minutes.map((minute) => {
    if (minute.allowed + minute.refused > 0) limit = minute.limit;
    return limit?.per_minute ?? null;
  });
}

/** Returns a function that draws minutes. `onPoint` gets the one under the pointer, if any. */
export function createChart(element, onPoint) {
  let shown = [];
  const options = {
    width: element.clientWidth,
    height: HEIGHT,
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    scales: {
      x: { range: (_, first, last) => [first - MINUTE / 2, last + MINUTE / 2] },
      y: { range: (_, low, high) => [0, Math.max(high ?? 0, 4) * 1.08] },
    },
    axes: [
      axis({ grid: { show: false }, size: 32, space: 90, values: (_, at) => at.map(clockTime) }),
      axis({ size: 68, label: "Calls a minute", labelSize: 14, labelFont: "12px system-ui" }),
    ],
    // Allowed calls are drawn over the total, which leaves the refused ones on top.
    series: [
      {},
      bars("--refused"),
      bars("--allowed"),
      {
        stroke: colour("--text"),
        width: 1.5,
        dash: [6, 5],
        paths: uPlot.paths.stepped({ align: 1 }),
        points: { show: false },
      },
    ],
    hooks: { setCursor: [(plot) => onPoint(shown[plot.cursor.idx])] },
  };
  const plot = new uPlot(options, [[], [], [], []], element);
  new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: HEIGHT })).observe(
    element,
  );
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw());

  return (minutes) => {
    shown = minutes;
    plot.setData([
      minutes.map((minute) => minute.start),
      minutes.map((minute) => (minute.refused ? minute.allowed + minute.refused : null)),
      minutes.map((minute) => minute.allowed),
      limitLine(minutes),
    ]);
  };
}
