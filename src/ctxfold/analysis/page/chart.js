const MARGIN = { left: 44, right: 14, top: 16, bottom: 38 };

function ticks(most, count) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most / count, 1)));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor * count >= most);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, at) => at * step);
}

const isPreset = (run) => run.policy !== "none" && !run.policy.startsWith("last-");

// Each line of the chart: its class, its name, and its size at each call.
function seriesOf(log, run) {
  const series = [["plain", "no management", log.runs[0].sizes]];
  if (run !== log.runs[0]) series.push(["managed", isPreset(run) ? `ctxfold, ${run.policy}` : run.policy, run.sizes]);
  if (log.recorded) series.push(["billed", "as logged", log.billed]);
  return series;
}

function drawChart(log, run, choose) {
  const { clientWidth: width, clientHeight: height } = byId("plot");
  const series = seriesOf(log, run);
  const peak = Math.max(1, log.runs[0].peak_tokens, run.peak_tokens, log.recorded?.peak_tokens ?? 0);
  const near = log.budget < peak * 2; // a budget far above the lines would flatten them
  const top = Math.max(peak, near ? log.budget : 0) * 1.04;
  const [left, right, floor] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
  const x = (call) => left + ((right - left) * (call - 1)) / Math.max(log.calls - 1, 1);
  const y = (tokens) => floor - ((floor - MARGIN.top) * tokens) / top;
  const points = (sizes) =>
    sizes.flatMap((size, at) => (size === null ? [] : `${x(at + 1).toFixed(1)},${y(size).toFixed(1)}`)).join(" ");
  const path = (name, d) => shape("path", { class: name, d });
  const text = (name, x, y, anchor, words) => shape("text", { class: name, x, y, "text-anchor": anchor }, words);
  const drawn = log.calls ? series : [];
  const cursor = path("cursor", "");

  put("plot", shape("svg", { "aria-hidden": true },
    ticks(top, 6).flatMap((tokens) => [
      path("", `M${left},${Math.round(y(tokens)) + 0.5}H${right}`),
      text("", left - 8, y(tokens) + 4, "end", brief(tokens)),
    ]),
    text("", left, height - 4, "middle", "call 1"),
    ticks(log.calls, width / 90).filter((call) => x(call) > left + 40)
      .map((call) => text("", x(call), height - 4, "middle", whole(call))),
    drawn.filter(([name]) => name !== "billed")
      .map(([name, , sizes]) => path(`area ${name}`, `M${left},${floor} ${points(sizes)} V${floor}Z`)),
    near && path("budget", `M${left},${y(log.budget)}H${right}`),
    drawn.map(([name, , sizes]) => path(`series ${name}`, `M${points(sizes)}`)),
    near && text("budget", left + 6, y(log.budget) - 7, "start", `budget ${whole(log.budget)}`),
    path("miss", run.misses.map((miss) => `M${x(miss.call)},${floor + 5}v10`).join("")),
    cursor,
  ));
  put("legend", [
    ...series,
    near && ["budget", "budget"],
    run.folds && ["managed fold", "fold"],
    run.changes.length > run.folds && ["managed cap", "cap"],
    run.misses.length && ["miss", "missed"],
  ].filter(Boolean).map(([name, words]) => element("li", { class: name }, words)));
  drawMarks(run, x, y, right - left, choose);
  followCursor(log, series, cursor, x, floor);
}

function drawMarks(run, x, y, width, choose) {
  const marks = run.changes.map((change, at) => {
    const label = `${changeName(run, at)}, at call ${change.call}`;
    const attributes = { type: "button", class: change.folded ? "mark" : "mark cap", "aria-label": label, title: label };
    const mark = element("button", attributes, String(ordinal(run, at)));
    mark.style.left = `${x(change.call)}px`;
    mark.style.top = `${y(change.tokens_after)}px`;
    mark.onclick = () => choose(at);
    mark.onkeydown = (event) => {
      const to = moved(event, at, marks.length);
      if (to === undefined) return;
      choose(to);
      marks[to].focus();
    };
    return mark;
  });
  put("marks", marks).classList.toggle("crowded", marks.length * 40 > width);
}

function followCursor(log, series, cursor, x, floor) {
  const plot = byId("plot");
  let current = -1;
  const show = (at) => {
    if (at === undefined || !log.calls) return;
    current = at;
    cursor.setAttribute("d", `M${x(at + 1)},${MARGIN.top}V${floor}`);
    const readout = put("readout",
      element("b", {}, `Call ${whole(at + 1)}`),
      series.filter(([, , sizes]) => sizes[at] !== null).map(([name, words, sizes]) =>
        element("p", { class: name }, `${words} `, element("b", {}, whole(sizes[at])))),
    );
    const beside = x(at + 1) + (at < log.calls / 2 ? 14 : -14 - readout.offsetWidth);
    readout.style.left = `${clamp(beside, 0, plot.clientWidth - readout.offsetWidth)}px`;
  };
  const hide = () => {
    cursor.setAttribute("d", "");
    put("readout").style.left = 0;
  };
  plot.onpointermove = (event) => {
    const along = (event.clientX - plot.getBoundingClientRect().left - x(1)) / (x(2) - x(1));
    show(clamp(Math.round(along), 0, log.calls - 1));
  };
  plot.onkeydown = (event) => show(moved(event, current, log.calls));
  plot.onpointerleave = plot.onblur = hide;
  hide();
}
